import re

from reconciler.reasons import Reason
from tests.support.docs import page


def test_every_reason_is_documented_with_its_remedy():
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", page("docs/reasons.md"), re.MULTILINE))
    assert documented == {reason: reason.remedy for reason in Reason}
