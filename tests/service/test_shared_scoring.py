from tests.harness import Service
from tests.samples import shop


def test_scoring_in_parts_gives_the_same_edition(tmp_path):
    def mailing_list(**settings):
        with Service(tmp_path, **settings) as service:
            api = service.api
            dataset = api.dataset("purchases", shop()["interactions"])
            campaign = api.built(dataset, groups=5, rules={"min_run": 40})
            with service.backend().db.read() as connection:
                parts = connection.exec_driver_sql("SELECT max(seq) FROM sqlite_sequence WHERE name = 'job_parts'")
                return api.table(f"{campaign}/mailing-list.csv").rows(), parts.scalar()

    whole, no_parts = mailing_list()
    assert not no_parts
    assert mailing_list(customers_a_part=7) == (whole, 43)
    assert not list(tmp_path.glob("data/files/parts/*"))
