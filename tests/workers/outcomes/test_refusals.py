import pytest

from workers.outcomes.outcome import outcome_of_refusal


@pytest.mark.parametrize(
    ("status", "message", "wanted"),
    [
        (403, 'pods "p" is forbidden: exceeded quota: q', ("withdrawn", "QuotaExceeded")),
        (403, 'pods is forbidden: User "u" cannot create resource', ("withdrawn", "Forbidden")),
        (404, 'namespaces "n" not found', ("withdrawn", "Forbidden")),
        (403, 'pods "p" is forbidden: violates PodSecurity', ("failed", "PodRefused")),
        (422, 'Pod "p" is invalid', ("failed", "PodRefused")),
        (409, "Operation cannot be fulfilled on resourcequotas", None),
        (429, "too many requests", None),
        (500, "etcd timed out", None),
    ],
)
def test_what_a_refusal_means(status, message, wanted):
    outcome = outcome_of_refusal(status, message)
    assert (outcome and (outcome.kind, outcome.reason)) == wanted
