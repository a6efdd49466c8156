"""Takes a chain from wasmd 0.61 to 0.70 by a governance proposal."""

import json

from driver.node import coin
from driver.processes import eventually
from driver.story import VOTE, Story

# As in sdk054/upgrade.go.
NAME = "v0.70"


def halt(story: Story) -> int:
    """Returns the height of the upgrade. The old node has stored that block, cannot run it, and goes on answering."""
    # A plan fails if its height has passed by the tally, as it may on a busy machine.
    lead = 25
    while not passes(story, story.node.height() + lead):
        lead *= 2
    info = story.node.home / "data/upgrade-info.json"
    return int(
        json.loads(eventually(lambda: info.read_text() if info.exists() else None, "the node to halt"))["height"]
    )


def passes(story: Story, height: int) -> bool:
    node = story.node
    first = node.address("first")
    authority = node.query("upgrade", "authority")["address"]
    number = len(node.query("gov", "proposals").get("proposals") or []) + 1
    plan = {"name": NAME, "height": str(height)}
    proposal = {
        "@type": "/cosmos.gov.v1.MsgSubmitProposal",
        "messages": [{"@type": "/cosmos.upgrade.v1beta1.MsgSoftwareUpgrade", "authority": authority, "plan": plan}],
        "initial_deposit": [coin(10_000_000)],
        "proposer": first,
        "title": "Upgrade",
        "summary": "To SDK 0.54",
    }
    vote = {"@type": VOTE, "proposal_id": str(number), "voter": first, "option": "VOTE_OPTION_YES"}
    story.sign("first", proposal, vote)

    def outcome() -> str | None:
        status = str(node.query("gov", "proposal", number)["proposal"]["status"])
        return None if status == "PROPOSAL_STATUS_VOTING_PERIOD" else status

    return eventually(outcome, "the tally") == "PROPOSAL_STATUS_PASSED"
