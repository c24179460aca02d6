from tests.harness import ADMIN_KEY, Service, eventually


def test_the_demo_prints_the_way_in_and_fills_the_console(tmp_path):
    with Service(tmp_path, "demo") as demo:
        api = demo.api
        eventually(lambda: "Ctrl-C" in demo.log.read_text())
        assert f"{api.url}/console/sign-in#key={ADMIN_KEY}" in demo.log.read_text()
        assert api.get("/campaigns/weekly/flyers")["total"] == 8

        # The training is queued last. It is long, and the classifiers' own tests cover it.
        jobs = eventually(lambda: (jobs := api.get("/jobs")["items"])[0]["kind"] == "training" and jobs)
        api.call("POST", f"/jobs/{jobs[0]['id']}/cancel")
        for job in jobs[1:]:
            api.result(job)

        api.http.post("/console/sign-in", data={"key": ADMIN_KEY}, headers={"Origin": api.url})
        for path, text in {
            "campaigns/weekly/gain": "Breaks even at",
            "campaigns/weekly/editions/2/changes": "Added",
            "campaigns/weekly/editions/1/results": "a margin of 30%",
            "campaigns/weekly/editions/2/results": "See the results of edition 1",
            "datasets/generated-ratings/evaluation": "lower is better",
        }.items():
            page = eventually(
                lambda path=path: "data-follow" not in (it := api.http.get(f"/console/{path}").text) and it
            )
            assert text in page, path
