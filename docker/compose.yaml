# docker compose -f docker/compose.yaml run --rm SERVICE [COMMAND]. docs/how-to/install.md explains it.
name: pave

# As root, a container's files would not be yours.
x-user: &user ${PAVE_USER:-1000:1000}

x-home: &home
  HOME: /data/.home
  USER: ${USER:-pave}

x-robot: &robot
  profiles: [robot]
  user: *user
  # A Jetson's GPU belongs to the first, and gamepads to the host's group `input`, whose number differs between hosts.
  group_add: [video, "${PAVE_INPUT_GROUP:-44}"]
  # DDS needs the host's network, and commissioning must see the driver's process.
  network_mode: host
  ipc: host
  pid: host
  ulimits: {rtprio: 20}
  # A driver that came back unasked could take the robot.
  restart: "no"
  stop_signal: SIGINT
  stop_grace_period: 40s
  environment:
    <<: *home
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-25}
    VENDOR_SETUP: ${VENDOR_SETUP:-}
    PAVE_TOKEN: ${PAVE_TOKEN:-}
    XDG_STATE_HOME: /state
  volumes:
    - ${PAVE_DATA:-../data}:/data
    # The stop latch is the same file in and out of a container.
    - ${XDG_STATE_HOME:-~/.local/state}/pave:/state/pave
    # The vendor's scripts write into both.
    - ${VENDOR:-/opt/astribot}:${VENDOR:-/opt/astribot}
    - /opt/astribot_ros:/opt/astribot_ros
    - /dev/input:/dev/input
  device_cgroup_rules: ["c 13:* rmw"] # Gamepads, also one that is plugged in later.

x-gpus: &gpus
  resources: {reservations: {devices: [{driver: nvidia, count: all, capabilities: [gpu]}]}}

services:
  demo:
    build: {context: .., dockerfile: docker/workstation.Dockerfile, target: demo}
    user: *user
    environment: *home
    volumes: ["${PAVE_DATA:-../data}:/data"]
  train:
    profiles: [train]
    build: {context: .., dockerfile: docker/workstation.Dockerfile, target: train}
    deploy: *gpus
    ipc: host
    user: *user
    environment: {<<: *home, HF_TOKEN: "${HF_TOKEN:-}"}
    volumes: ["${PAVE_DATA:-../data}:/data"]
  robot:
    <<: *robot
    build: {context: .., dockerfile: docker/robot.Dockerfile, target: x86}
    deploy: *gpus
  jetson:
    <<: *robot
    build: {context: .., dockerfile: docker/robot.Dockerfile, target: jetson}
    runtime: nvidia
