import re

from hypothesis import given, settings
from hypothesis import strategies as st

from workers.manifests.naming import install_of, pod_name, secret_name

LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1), st.text())
def test_names_are_valid_whatever_users_call_things(prefix, name):
    install = install_of(prefix)
    assert LABEL.fullmatch(install)
    assert LABEL.fullmatch(pod_name(install, "f" * 24, name * 9, 9999, 9999))
    assert LABEL.fullmatch(secret_name(install, name, name * 9))


def test_names_that_look_alike_stay_apart():
    assert len({install_of(prefix) for prefix in ("a-b", "a:b", "A-b")}) == 3
    assert pod_name("a", "f", "x", 1, 0) != pod_name("b", "f", "x", 1, 0)
    pairs = [("ada", "a-b"), ("ada", "a_b"), ("bob", "a-b")]
    assert len({secret_name("i", *pair) for pair in pairs}) == 3
