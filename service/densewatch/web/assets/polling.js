// Keeps answers fresh for as long as the page shows them.

const PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 20_000;

/**
 * `loaders` maps a name to `load(parameters, previous)`. Each name has one request under way at most, and one
 * that is slow or fails holds up no other.
 */
export function polling(loaders, onChange) {
  const polls = new Map(Object.entries(loaders).map(([name, load]) => [name, new Poll(load, onChange)]));
  const refresh = () => polls.forEach((poll) => poll.wake());
  document.addEventListener("visibilitychange", refresh);
  addEventListener("online", refresh);
  return {
    refresh,
    read: (name, parameters = {}) => polls.get(name).read(parameters),
    /** Only what `draw` reads goes on being asked for. */
    during(draw) {
      for (const poll of polls.values()) poll.isRead = false;
      draw();
      for (const poll of polls.values()) if (!poll.isRead) poll.forget();
    },
  };
}

class Poll {
  isRead = false;
  #wanted = null; // the parameters, as JSON
  #answer = {};
  #isDue = false;
  #endPause = () => {};

  constructor(load, onChange) {
    this.#run(load, onChange);
  }

  /** `{value, error}`, both absent until the first answer. `last` is the latest value under any parameters. */
  read(parameters) {
    this.isRead = true;
    const wanted = JSON.stringify(parameters);
    if (wanted !== this.#wanted) {
      [this.#wanted, this.#answer] = [wanted, { last: this.#answer.last }];
      this.wake();
    }
    return this.#answer;
  }

  forget() {
    [this.#wanted, this.#answer] = [null, {}];
  }

  wake() {
    this.#isDue = true;
    this.#endPause();
  }

  async #run(load, onChange) {
    for (;;) {
      const [wanted, began] = [this.#wanted, performance.now()];
      let pause = PAUSE_MS;
      this.#isDue = false;
      if (wanted && !document.hidden) {
        const answer = await this.#ask(load, JSON.parse(wanted));
        // Slow answers are asked for less often, so that an open page cannot keep the sidecar busy.
        if (!answer.error)
          pause = Math.min(Math.max(pause, 3 * (performance.now() - began)), LONGEST_PAUSE_MS);
        if (wanted === this.#wanted) {
          this.#answer = answer;
          onChange();
        }
      }
      if (!this.#isDue) await new Promise((resolve) => setTimeout((this.#endPause = resolve), pause));
    }
  }

  async #ask(load, parameters) {
    const previous = this.#answer;
    try {
      const fresh = await load(parameters, previous.value);
      // An unchanged answer stays the same object, which spares redrawing the charts.
      const value = JSON.stringify(fresh) === JSON.stringify(previous.value) ? previous.value : fresh;
      return { value, last: value, at: new Date().toISOString() };
    } catch (error) {
      return { ...previous, error };
    }
  }
}
