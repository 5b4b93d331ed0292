"""The services, topics and parameters that a release offered are still those of the running nodes."""

from pathlib import Path

import yaml
from rcl_interfaces.srv import ListParameters

RELEASED = yaml.safe_load((Path(__file__).parents[1] / "released_names.yaml").read_text())


def test_services_topics_and_parameters_remain(stack, bundle, free_address):
    client = stack.launch(bundle, teleop="gamepad", console=free_address, camera_rate_hz=2)
    stack.ready()

    def offered(node):
        names = stack.node.get_service_names_and_types_by_node(node, "/")
        return {name.removeprefix("/pave/") for name, _ in names}

    def published(topic):
        return stack.node.count_publishers(f"/pave/{topic}") > 0

    client.wait("the twin", lambda: "pave_twin" in stack.node.get_node_names())
    services = set(RELEASED["services"])
    client.wait("every service", lambda: services <= offered("pave_controller") | offered("pave_twin"))
    client.wait("every topic", lambda: all(map(published, RELEASED["topics"])))
    for node, released in RELEASED["node_parameters"].items():
        service = stack.node.create_client(ListParameters, f"/{node}/list_parameters")
        client.wait(f"{node}'s parameters", service.service_is_ready)
        answer = service.call_async(ListParameters.Request())
        client.wait(f"{node}'s answer", answer.done)
        assert set(released) - set(answer.result().result.names) == set(), node
