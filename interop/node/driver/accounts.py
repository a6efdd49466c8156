"""Messages that make each kind of vesting account, authorization and fee allowance."""

from driver.node import Node, coin

# 2100-01-01, so that nothing vests or expires during a test.
LATER, LATER_SECONDS = "2100-01-01T00:00:00Z", "4102444800"


def vesting(node: Node, sender: str) -> list[object]:
    def create(kind: str, name: str, **fields: object) -> object:
        parties = {"from_address": node.address(sender), "to_address": node.address(name)}
        return {"@type": f"/cosmos.vesting.v1beta1.MsgCreate{kind}Account"} | parties | fields

    periods = [{"length": "3600", "amount": [coin(amount)]} for amount in (59, 61)]
    # Fees cannot be paid from coins that are still vesting.
    pocket_money = {"from_address": node.address(sender), "to_address": node.address("continuous")}
    return [
        create("Vesting", "continuous", amount=[coin(1000003)], end_time=LATER_SECONDS),
        create("Vesting", "delayed", amount=[coin(67)], end_time=LATER_SECONDS, delayed=True),
        create("PeriodicVesting", "periodic", start_time=LATER_SECONDS, vesting_periods=periods),
        create("PermanentLocked", "locked", amount=[coin(71)]),
        {"@type": "/cosmos.bank.v1beta1.MsgSend", "amount": [coin(1000)]} | pocket_money,
    ]


def grants(node: Node, granter: str, grantee: str, validator: str) -> list[object]:
    """They expire, so that the modules' queues have entries. The granter's rewards go to the grantee too."""
    owner = node.address(granter)

    def authorize(kind: str, **fields: object) -> object:
        grant = {"authorization": {"@type": f"/cosmos.{kind}Authorization"} | fields, "expiration": LATER}
        parties = {"granter": owner, "grantee": node.address(grantee)}
        return {"@type": "/cosmos.authz.v1beta1.MsgGrant", "grant": grant} | parties

    def allow(name: str, kind: str, **fields: object) -> object:
        allowance = {"@type": f"/cosmos.feegrant.v1beta1.{kind}Allowance"} | fields
        parties = {"granter": owner, "grantee": node.address(name)}
        return {"@type": "/cosmos.feegrant.v1beta1.MsgGrantAllowance", "allowance": allowance} | parties

    basic = {"spend_limit": [coin(7300)], "expiration": LATER}
    packed = {"@type": "/cosmos.feegrant.v1beta1.BasicAllowance"} | basic
    stake = {"allow_list": {"address": [validator]}, "authorization_type": "AUTHORIZATION_TYPE_DELEGATE"}
    rewards = {"delegator_address": owner, "withdraw_address": node.address(grantee)}
    return [
        authorize("bank.v1beta1.Send", spend_limit=[coin(79)]),
        authorize("staking.v1beta1.Stake", max_tokens=coin(83), **stake),
        allow(grantee, "Basic", **basic),
        allow("periodic", "Periodic", basic=basic, period="3600s", period_spend_limit=[coin(89)]),
        allow("locked", "AllowedMsg", allowance=packed, allowed_messages=["/cosmos.gov.v1.MsgVote"]),
        {"@type": "/cosmos.distribution.v1beta1.MsgSetWithdrawAddress"} | rewards,
    ]
