"""No request that schemathesis derives from the OpenAPI document, valid or not, is answered with a 500."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.direct import stock
from tests.harness import ADMIN_KEY
from tests.rig import Rig, stores_of

EXAMPLES = int(os.environ.get("FLYERKIT_TEST_EXAMPLES", 4))  # for each operation
# Made-up names would get no further than a 404.
REAL = {"dataset": "shop", "campaign": "spring", "classifier": "shelf", "user": "u1", "group": 1, "number": 1}


def try_out(operation, url, failures):
    cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def send(case):
        made_up = case.path_parameters or {}
        for names in (made_up, {name: REAL.get(name, value) for name, value in made_up.items()}):
            case.path_parameters = names
            answer = case.call(base_url=url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}, timeout=120)
            if answer.status_code == 500:
                failures.append(f"{operation.label} {names} {case.query} {case.body!r:.500}")
            if isinstance(case.body, dict) and "dataset" in case.body:
                case.body["dataset"] = REAL["dataset"]

    send()


@pytest.mark.repeats("embedded")
def test_no_request_gives_a_500(backend, tmp_path):
    stock(backend)
    failures = []
    with Rig(tmp_path, "api", **stores_of(backend)) as rig:
        # Always with the key: a request without one ends at a 401.
        schema = schemathesis.openapi.from_dict(rig.api.http.get("/openapi.json").json() | {"security": []})
        operations = [each.ok() for each in schema.get_all_operations()]
        # What removes things goes last, and the smaller before the larger.
        operations.sort(key=lambda each: (["GET", "POST", "PUT", "DELETE"].index(each.method.upper()), -len(each.path)))
        for operation in operations:
            try_out(operation, rig.api.url, failures)
    assert len(operations) > 50
    assert not failures, "\n".join(failures)
    assert '"level": "error"' not in rig.log.read_text()  # a failure after the answer had begun
