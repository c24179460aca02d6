import atexit
import gc


def collect_less() -> None:
    """Imports and bulk rows make objects by the million and few cycles, so most looking for cycles is wasted."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
