"""Evaluates Fabric's policies on a list of signers, each a distinct member whose signature was verified."""

from collections.abc import Callable, Sequence

from fabric_protos.common import policies_pb2 as policies
from fabric_protos.common.configtx_pb2 import ConfigGroup
from fabric_protos.msp.identities_pb2 import SerializedIdentity
from fabric_protos.msp.msp_principal_pb2 import MSPPrincipal, MSPRole

from fl_core.ledger.protocol.blocks import Malformed, decode
from fl_core.ledger.validation.msp import Member, Unmodelled, certified_part

Policy = Callable[[Sequence[Member]], bool]

_ROLES = {number: name.lower() for name, number in MSPRole.MSPRoleType.items()}


def nobody(signers: Sequence[Member]) -> bool:
    return False


def policy_at(group: ConfigGroup, path: str) -> Policy | None:
    """Returns the policy that a path such as "Application/Endorsement" names, starting from `group`."""
    *parents, name = path.split("/")
    for parent in parents:
        if parent not in group.groups:
            return None
        group = group.groups[parent]
    if name not in group.policies:
        return None
    policy = group.policies[name].policy
    if policy.type == policies.Policy.SIGNATURE:
        return signature_policy(decode(policies.SignaturePolicyEnvelope, policy.value))
    if policy.type == policies.Policy.IMPLICIT_META:
        return _implicit_policy(group, decode(policies.ImplicitMetaPolicy, policy.value))
    raise Malformed(f"the policy {name!r} is of no known type")


def enough_of(count: int, parts: Sequence[Policy]) -> Policy:
    return lambda signers: sum(part(signers) for part in parts) >= count


def any_in_role(organisation: str, role: str) -> Policy:
    return lambda signers: any(each.organisation == organisation and role in each.roles for each in signers)


def signature_policy(envelope: policies.SignaturePolicyEnvelope) -> Policy:
    """Compiles a signature policy. As in Fabric, each rule spends the first unspent signers that satisfy it."""
    principals = [_principal(principal) for principal in envelope.identities]

    def spend(rule: policies.SignaturePolicy, unspent: Sequence[Member]) -> Sequence[Member] | None:
        if rule.HasField("n_out_of"):
            met = 0
            for part in rule.n_out_of.rules:
                left = spend(part, unspent)
                if left is not None:
                    met, unspent = met + 1, left
            return unspent if met >= rule.n_out_of.n else None
        for place, signer in enumerate(unspent):
            if principals[rule.signed_by]([signer]):
                return [*unspent[:place], *unspent[place + 1 :]]
        return None

    if envelope.version or not _is_well_formed(envelope.rule, len(principals)):
        return nobody
    return lambda signers: spend(envelope.rule, signers) is not None


def _is_well_formed(rule: policies.SignaturePolicy, principals: int) -> bool:
    if rule.HasField("n_out_of"):
        return all(_is_well_formed(part, principals) for part in rule.n_out_of.rules)
    return rule.HasField("signed_by") and 0 <= rule.signed_by < principals


def _implicit_policy(group: ConfigGroup, meta: policies.ImplicitMetaPolicy) -> Policy:
    parts = [policy_at(child, meta.sub_policy) or nobody for child in group.groups.values()]
    needed = {meta.ANY: 1, meta.ALL: len(parts), meta.MAJORITY: len(parts) // 2 + 1}
    if meta.rule not in needed:
        raise Malformed("an implicit policy has no known rule")
    return enough_of(needed[meta.rule] if parts else 0, parts)


def _principal(principal: MSPPrincipal) -> Policy:
    if principal.principal_classification == MSPPrincipal.ROLE:
        role = decode(MSPRole, principal.principal)
        return any_in_role(role.msp_identifier, _ROLES.get(role.role, ""))
    if principal.principal_classification == MSPPrincipal.IDENTITY:
        identity = decode(SerializedIdentity, principal.principal)
        named = (identity.mspid, certified_part(identity.id_bytes))
        return lambda signers: any((each.organisation, each.certified) == named for each in signers)
    raise Unmodelled("a policy that names neither a role nor a certificate")
