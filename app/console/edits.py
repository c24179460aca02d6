"""A form notes the values that it was opened with, so that an older tab never undoes what was saved since."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import FormData

from app.console.forms import WHOLE, Form
from app.services.common.fields import BadField

OPENED = "opened"
CONFLICT = (
    "These settings were saved elsewhere after you opened them, so yours are not saved yet. "
    "The form now has both sets of changes. Look it over, and save again."
)
Values = dict[str, Any]  # by the path of a setting


def opened_with(form: Form, saved: Values) -> Form:
    return form.with_values([(OPENED, json.dumps(saved))])


@dataclass(frozen=True)
class Edits:
    saved: Values
    ours: Values  # what the form changes
    theirs: Values  # what was saved since it was opened, and is not what it holds

    def refusal(self, merged: Form) -> Form:
        """The form with both sets of changes, which can now be saved."""
        again = opened_with(merged, self.saved)
        again.faults[WHOLE] = CONFLICT
        for path in filter(self.theirs.__contains__, self.ours):
            again.refused(
                BadField(path, "This was changed elsewhere too. Saving again replaces that change with yours.")
            )
        return again


def edits_in(form: Form, typed: Values, saved: Values) -> Edits:
    try:
        opened = saved | json.loads(form.text(OPENED))
    except ValueError, TypeError:
        opened = saved
    return Edits(
        saved,
        ours={path: value for path, value in typed.items() if value != opened[path]},
        theirs={path: value for path, value in saved.items() if value not in (opened[path], typed[path])},
    )


def guarded(saved: Form, names: Collection[str]) -> Form:
    """For a form in which each of these fields is a setting of its own. See `if_outdated`."""
    return opened_with(saved, _texts(saved, names))


def if_outdated(form: Form, saved: Form, names: Collection[str]) -> Form | None:
    """The refusal to show, if any of these fields was saved elsewhere since the form was opened."""
    edits = edits_in(form, _texts(form, names), _texts(saved, names))
    if not edits.theirs:
        return None
    others = [pair for pair in form.values.multi_items() if pair[0] not in names]
    merged = [(name, text) for name, texts in (edits.saved | edits.ours).items() for text in texts]
    return edits.refusal(Form(FormData([*others, *merged])))


def _texts(form: Form, names: Collection[str]) -> Values:
    return {name: sorted(form.texts(name)) for name in names}
