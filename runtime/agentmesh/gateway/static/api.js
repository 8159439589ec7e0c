// Calls the gateway. The tokens live as long as the browser's tab.

const RESUME_MS = 1000;

export const tokens = {
  get: (name) => sessionStorage.getItem(name) ?? "",
  set: (name, value) => sessionStorage.setItem(name, value.trim()),
};

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** One view's calls. They all end when the view is left. */
export class Api {
  constructor(token, signal, onTrouble) {
    Object.assign(this, { token, signal, onTrouble });
  }

  async get(path, query = {}) {
    const given = Object.entries(query).filter(([, value]) => value);
    return parse(await (await this.#fetch(`${path}?${new URLSearchParams(given)}`)).text());
  }

  async post(path, body = {}) {
    return parse(await (await this.#fetch(path, { method: "POST", body: JSON.stringify(body) })).text());
  }

  /** Do it now, which may throw, and then again and again while the page is seen. */
  async poll(milliseconds, action) {
    await action();
    this.#repeat(milliseconds, async () => void (document.hidden || (await action())));
  }

  /** Do it after each burst of a run's events, until it returns true. EventSource cannot send a token. */
  follow(run, action) {
    this.#repeat(
      RESUME_MS,
      async () => {
        const reader = (await this.#fetch(`v1/runs/${run}/events`)).body.getReader();
        while (!(await reader.read()).done) {
          if (await action()) return reader.cancel().then(() => true);
          await sleep(200);
        }
        return action();
      },
      0,
    );
  }

  async #repeat(milliseconds, action, first = milliseconds) {
    for (await sleep(first); !this.signal.aborted; await sleep(milliseconds)) {
      try {
        const isDone = await action();
        this.onTrouble(null);
        if (isDone) return;
      } catch (error) {
        if (!this.signal.aborted) this.onTrouble(error);
      }
    }
  }

  async #fetch(path, options) {
    const headers = { Authorization: `Bearer ${this.token}`, "Content-Type": "application/json" };
    const answer = await fetch(path, { ...options, headers, cache: "no-store", signal: this.signal }).catch(() => {
      throw new Error("The gateway does not answer.");
    });
    if (answer.ok) return answer;
    const problem = await answer.json().catch(() => ({}));
    throw new Refusal(answer.status, problem.error ?? `The gateway answered ${answer.status}.`);
  }
}

/** A whole number too large for JavaScript keeps its digits: it may be an account's number, up for approval. */
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
