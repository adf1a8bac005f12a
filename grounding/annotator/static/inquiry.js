// A question to the server that follows from the page's state. Nobody sends one: `pursue` is told, after every change,
// what the state now calls for. A reply is used only if the state still calls for that very question, so a reply that
// is late or out of order changes nothing.
const RETRY_MS = 1000;

export class Inquiry {
  // `onReply` is called when there is something for `pursue` to take.
  constructor(onReply) {
    Object.assign(this, { onReply, current: null });
  }

  get isOpen() {
    return Boolean(this.current);
  }

  // `wanted` is null, or { key, ask, take, refused }. A reply waits for as long as `mayTake` is false.
  pursue(wanted, mayTake) {
    const key = wanted && JSON.stringify(wanted.key);
    if (!wanted) this.current = null;
    else if (key !== this.current?.key) this.ask(key, wanted.ask);
    else if (this.current.outcome && mayTake) {
      const { reply, error } = this.current.outcome;
      this.current = null;
      if (error) wanted.refused(error);
      else wanted.take(reply);
      return true;
    }
    return false;
  }

  async ask(key, ask) {
    const own = this.current = { key, outcome: null };
    while (own === this.current && !own.outcome) {
      // A server that has gone, or that wants a new token, is asked again.
      own.outcome = await ask().then(reply => ({ reply }), error => [undefined, 403].includes(error.status) ? null : { error });
      if (!own.outcome) await new Promise(resolve => setTimeout(resolve, RETRY_MS));
    }
    if (own === this.current) this.onReply();
  }
}
