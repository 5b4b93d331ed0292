# Every target does its own set-up, and skips what is current. docs/how-to/install.md explains them.

.DEFAULT_GOAL := help
.PHONY: test-quick reference metaworld demo-metaworld lerobot test-metaworld test-lerobot
.PHONY: help setup demo robot twin lint test test-demo test-workstation test-robot test-gpu test-libero lock clean-robot dev egl rsync chromium
# The parts of `test` hand a workspace on, and two pip runs must not share an environment.
.NOTPARALLEL:
# Containers often set this. Each of the tests' many processes would then compile what it imports, torch included.
unexport PYTHONDONTWRITEBYTECODE

WORKSTATION := scripts/without-ros
QUICK := build/quick
GPU_TESTS := tests/pave_train/export/test_runtimes.py tests/pave_train/training/test_gpu.py
QUICK_TESTS := tests/pave_control --ignore tests/pave_control/urdf tests/pave_core/sensing \
  tests/pave_train/data/test_masks.py tests/pave_train/labelling/test_returns.py tests/test_manual.py
TEST_INPUTS := PAVE_TEST_WORKSPACE="$(CURDIR)/$(QUICK)" PAVE_TEST_BUNDLE="$(CURDIR)/$(QUICK)/rounds/1/bundle"
METAWORLD_TESTS := PAVE_TEST_METAWORLD="$(CURDIR)/.venv-metaworld/bin/python" $(WORKSTATION) .venv/bin/python -m pytest \
  tests/pave_train/experiments/simulators/test_metaworld.py
# A distribution brings pytest plugins that fail under a newer pytest. Humble reads only ROS_LOCALHOST_ONLY.
ROS_TESTS := PAVE_WORKSTATION_PYTHON="$(CURDIR)/.venv/bin/python" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
  CUDA_VISIBLE_DEVICES= ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST $(if $(filter humble,$(ROS_DISTRO)),ROS_LOCALHOST_ONLY=1) \
  scripts/in-robot-env --twin python -m pytest

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-17s %s\n", $$1, $$2}' Makefile

setup: ## Make the workstation's environment, .venv
	@$(WORKSTATION) scripts/setup-workstation all

demo: egl setup ## Run the whole loop on the twin, into demo/
	$(WORKSTATION) .venv/bin/pave demo --out demo

robot: ## Make the robot's environment, .venv-robot, and build the ROS packages
	@scripts/setup-robot
	@scripts/build-workspace

twin: egl robot ## Also build the twin's node, apart from the robot's packages
	@scripts/setup-robot --twin
	@scripts/build-workspace --twin

metaworld: egl setup ## Make the environment of the Meta-World simulator, .venv-metaworld
	@$(WORKSTATION) scripts/setup-metaworld

demo-metaworld: metaworld ## Run the whole loop on one task of Meta-World, into demo-metaworld/. TASK= names another
	$(WORKSTATION) .venv/bin/pave benchmark run benchmarks/metaworld-rounds.yaml --out demo-metaworld \
	  --task $(or $(TASK),peg-insert-side) --seed 0 --no-baselines

lerobot: ## Make LeRobot's environment, for its checkpoints and the ACT baseline, which takes 6 GB in .venv-lerobot
	@$(WORKSTATION) scripts/setup-lerobot

lint: dev ## Check style, types, import rules and the generated reference
	$(WORKSTATION) .venv/bin/ruff check
	$(WORKSTATION) .venv/bin/ruff format --check
	$(WORKSTATION) .venv/bin/mypy
	$(WORKSTATION) .venv/bin/python scripts/reference.py --check
	PYTHONPATH=ros2_ws/src/pave_nodes:ros2_ws/src/pave_sim_ros/pave_sim_ros .venv/bin/lint-imports

reference: dev ## Write the manual's reference of commands, launch arguments and settings from the code
	$(WORKSTATION) .venv/bin/python scripts/reference.py

test-quick: dev ## Run the tests of the controller, the guard, alignment, masks and labels, within a minute
	$(WORKSTATION) .venv/bin/python -m pytest -q $(QUICK_TESTS) $(PYTEST_ARGS)

test: test-demo test-workstation test-robot test-gpu ## Run the four parts below

test-demo: egl ## Run the quick demo afresh, into build/quick, from a built wheel outside the checkout
	rm -rf $(QUICK)
	$(WORKSTATION) scripts/demo-from-wheel $(QUICK)

# One thread for each of pytest's processes, or torch's would fight over the cores. They expect a CPU's rounding.
test-workstation: egl rsync chromium dev ## Run the tests that need no ROS; some read build/quick
	$(TEST_INPUTS) OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES= $(WORKSTATION) .venv/bin/python -m pytest tests \
	  --ignore tests/ros --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

test-robot: setup twin chromium ## Run the ROS tests, and those of the robot's packages, in .venv-robot; some read build/quick
	$(TEST_INPUTS) $(ROS_TESTS) tests/ros tests/pave_core tests/pave_control tests/pave_ops --ignore tests/pave_ops/serve $(PYTEST_ARGS)

test-gpu: dev ## Run the tests that need an NVIDIA GPU, if there is one
	@if [ "$$($(WORKSTATION) .venv/bin/python -c 'import pave_core.runtimes as r; print(r.has_nvidia_gpu())')" = False ]; \
	then echo "There is no NVIDIA GPU, so its tests do not run"; \
	else $(WORKSTATION) .venv/bin/python -m pytest -m gpu $(GPU_TESTS) $(PYTEST_ARGS); fi

test-libero: egl dev ## Run a small round on real LIBERO, which takes 2 GB in .venv-libero. `make test` leaves it out
	@$(WORKSTATION) scripts/setup-libero-tests
	PAVE_TEST_LIBERO="$(CURDIR)/.venv-libero/bin/python" $(WORKSTATION) .venv/bin/python -m pytest \
	  tests/pave_train/experiments/simulators/test_libero.py $(PYTEST_ARGS)

test-metaworld: dev metaworld ## Run small studies on real Meta-World. `make test` leaves it out
	$(METAWORLD_TESTS) -k "not lerobot" $(PYTEST_ARGS)

test-lerobot: dev twin metaworld lerobot ## Train LeRobot's ACT briefly, and run it through the nodes. `make test` leaves it out
	PAVE_TEST_LEROBOT="$(CURDIR)/.venv-lerobot/bin/python" $(ROS_TESTS) tests/ros/test_lerobot_checkpoint.py $(PYTEST_ARGS)
	PAVE_TEST_LEROBOT="$(CURDIR)/.venv-lerobot/bin/python" $(METAWORLD_TESTS) -k lerobot $(PYTEST_ARGS)

lock: ## Write the lock files again; UPGRADE=1 takes the newest versions. Needs Python 3.10, 3.11 and 3.12
	$(WORKSTATION) python3 scripts/lock.py $(if $(UPGRADE),--upgrade)

clean-robot: ## Remove the robot's environment and everything that colcon built
	rm -rf .venv-robot ros2_ws/build ros2_ws/build-twin ros2_ws/install ros2_ws/install-twin ros2_ws/log

dev:
	@$(WORKSTATION) scripts/setup-workstation all,lint,test

rsync:
	@scripts/system-packages rsync

# Ubuntu's is a snap, so any Chromium or Chrome will do, as will one that PAVE_TEST_BROWSER names.
chromium:
	@[ -n "$$PAVE_TEST_BROWSER" ] || command -v chromium >/dev/null || command -v chromium-browser >/dev/null || \
	  command -v google-chrome >/dev/null || scripts/system-packages chromium fonts-dejavu-core

# MuJoCo renders through EGL, in software where there is no GPU.
egl:
	@scripts/system-packages libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libopengl0
