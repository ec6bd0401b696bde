"""Renderings that do not fit in one reply."""


def test_large_jobs_are_rendered_in_parts_and_a_huge_one_is_refused(installation, cluster):
    installation.start_worker(cluster)
    script = "# a long script\n" * 6000
    sizes = [100, 100, 1000, 1]
    jobs = [{"name": f"job{n}", "run": script, "num_nodes": size} for n, size in enumerate(sizes)]
    renderings = installation.client.render_many(jobs)
    pods = [sum(m["kind"] == "Pod" for m in each.manifests) for each in renderings]
    assert pods == [100, 100, 0, 1]
    assert renderings[2].reason == "ReplyTooLarge"
    assert "smaller num_nodes" in renderings[2].message
