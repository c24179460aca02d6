from tests.rig import Rig
from tests.samples import shop

SETTINGS = {"groups": 5, "rules": {"min_run": 40}}


def test_two_workers_share_the_scoring_and_give_the_same_edition(service_on, tmp_path):
    alone = service_on("embedded").api
    expected = alone.table(
        f"{alone.built(alone.dataset('purchases', shop()['interactions']), **SETTINGS)}/mailing-list.csv"
    )
    with Rig(tmp_path, customers_a_part=70) as rig:
        campaign = rig.api.campaign(rig.api.dataset("purchases", shop()["interactions"]), **SETTINGS)
        with rig.gate("part-claimed") as arrival:
            job = rig.api.call("POST", f"{campaign}/editions")
            assert len({arrival(), arrival()}) == 2
        rig.api.result(job)
        assert rig.api.table(f"{campaign}/mailing-list.csv").equals(expected)
    assert not list(tmp_path.glob("data/files/parts/*"))
