"""One Redis URL for two clients: redis-py for the cache, and kombu for the broker. Each has its own spelling."""

from urllib.parse import parse_qsl, urlencode, urlsplit

# redis-py verifies a server's certificate and name unless it is told not to. Kombu does only when it is told to.
VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def cache_url(url: str) -> str:
    return _spelt(url, "unix", "db")


def broker_url(url: str) -> str:
    return _spelt(url, "redis+socket", "virtual_host")


def _spelt(url: str, socket_scheme: str, database_option: str) -> str:
    scheme, host, path, query, _ = urlsplit(url)
    options = dict(parse_qsl(query))
    database = options.pop("db", None) or options.pop("virtual_host", None)
    if scheme in ("unix", "redis+socket"):
        scheme, options = socket_scheme, options | {database_option: database or "0"}
    elif database:
        path = f"/{database}"
    if scheme == "rediss" and options.get("ssl_cert_reqs") != "none":
        options = VERIFIED | options
    return f"{scheme}://{host}{path}?{urlencode(options)}".removesuffix("?")
