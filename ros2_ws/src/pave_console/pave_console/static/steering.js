// The held takeover key, the keys that move the twin's arms meanwhile, and the browser's gamepad.

// For each arm, the keys that move it along and about x, y and z, each way.
const AXES = [
  ["W", "S"], ["A", "D"], ["E", "Q"], [], [], ["Z", "X"],
  ["I", "K"], ["J", "L"], ["O", "U"], [], [], ["Comma", "Period"],
];
const GRIPPERS = ["C", "M"];
export const STEERING_KEYS = [...AXES.flat(), ...GRIPPERS];
// For each button of ROS's game_controller_node, its number in the browser's standard layout.
const PAD_BUTTONS = [0, 1, 2, 3, 8, 16, 9, 10, 11, 4, 5, 12, 13, 14, 15];

export class Steering {
  #down = new Set();
  #toggles = [false, false];
  held = false;

  hold(held) {
    if (held !== this.held) {
      this.#down.clear();
      this.#toggles = [false, false];
    }
    this.held = held;
  }

  // Returns whether the key is one that steers now.
  press(key) {
    if (!this.held || !STEERING_KEYS.includes(key)) return false;
    this.#toggles = this.#toggles.map((toggled, arm) => toggled !== (key === GRIPPERS[arm]));
    this.#down.add(key);
    return true;
  }

  release(key) {
    this.#down.delete(key);
  }

  read() {
    const rates = AXES.map(([forth, back]) => this.#down.has(forth) - this.#down.has(back));
    return { held: this.held, rates, toggles: this.#toggles, pad: readPad() };
  }
}

function readPad() {
  const pad = [...(navigator.getGamepads?.() ?? [])].find((each) => each?.mapping === "standard");
  if (!pad || document.hidden) return null;
  const axes = [...pad.axes.slice(0, 4), pad.buttons[6].value, pad.buttons[7].value];
  return {
    axes: axes.map((axis) => -Math.min(1, Math.max(-1, axis || 0))),
    buttons: PAD_BUTTONS.map((number) => pad.buttons[number]?.pressed ?? false),
  };
}
