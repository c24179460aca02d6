from tests.harness import Service
from tests.samples import shop


def mailing_list(api):
    campaign = api.built(api.dataset("purchases", shop()["interactions"]), groups=5, rules={"min_run": 40})
    return api.table(f"{campaign}/mailing-list.csv").rows()


def test_scoring_in_parts_gives_the_same_edition(service_on, tmp_path):
    with Service(tmp_path, customers_a_part=7) as service, service.backend().db.read() as connection:
        assert mailing_list(service.api) == mailing_list(service_on("embedded").api)
        assert connection.exec_driver_sql("SELECT seq FROM sqlite_sequence WHERE name = 'job_parts'").scalar() == 43
    assert not list(tmp_path.glob("data/files/parts/*"))
