"""The robot's logic, as plain classes on an injected clock."""
