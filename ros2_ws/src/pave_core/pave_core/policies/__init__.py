"""Every kind of policy, behind one protocol: an observation, an instruction and committed actions in, a chunk out.

`protocol` has what general code sees, and `finding` turns what a user names into that. `bundled` is PAVE's own kind.
Any other is a subclass of `policy_file.PolicyFile` in one file, as `openpi` is, and `external` gives each of those its
identity, units, checks and joins. This folder imports only the rest of `pave_core`.
"""
