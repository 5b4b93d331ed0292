# The S1 at a third of its rate, so that the demo learns on two CPU cores.
extends: s1
name: s1_demo
rate_hz: 10
tasks:
  tabletop: {step_limit: 150}
