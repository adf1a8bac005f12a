// The server, and the changes that are on their way to it.

// The project that this tab shows. The server refuses to let it change another.
let shown = "";

export async function call(method, path, body) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const options = { method, body: isJson ? JSON.stringify(body) : body, headers: { "X-Project": shown, ...isJson && { "Content-Type": "application/json" } } };
  const response = await fetch(`api/${path}`, options).catch(() => { throw new Error("The server does not answer."); });
  const content = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

const RETRY_MS = 1000;

// Sends changes in order, and until they arrive. They wait in the browser's own storage, so they outlast a reload, a
// closed tab and a server that has gone. `onStale` resolves to whether this tab's version should replace another's.
export class Outbox {
  constructor({ project, onChange, onStale, onRefused }) {
    Object.assign(this, { onChange, onStale, onRefused, queue: [], revisions: new Map(), problem: null, sending: null });
    // Why a change was refused for good. It stands until a later change has been saved.
    this.lost = null;
    shown = project;
    this.writer = crypto.randomUUID();
    this.prefix = `outbox-${project}-`;
    // A tab holds the lock of its own queue for as long as it lives.
    navigator.locks.request(this.prefix + this.writer, () => new Promise(() => {}));
  }

  // Take over what closed tabs left unsent.
  async recover() {
    for (const key of Object.keys(localStorage).filter(key => key.startsWith(this.prefix))) {
      await navigator.locks.request(key, { signal: AbortSignal.timeout(500) }, () => {
        this.queue.push(...JSON.parse(localStorage.getItem(key) ?? "[]"));
        this.store();
        localStorage.removeItem(key);
      }).catch(() => {});
    }
    this.send();
  }

  latest(photo) {
    return this.queue.findLast(change => change.photo === photo);
  }

  // To confirm, give the captions that the user has `seen`.
  push(photo, document, seen) {
    const confirm = Boolean(seen);
    const last = this.queue.at(-1), earlier = this.latest(photo);
    if (last && last !== this.sending && last.photo === photo && !last.confirm) this.queue.pop();
    const revision = earlier?.revision ?? this.revisions.get(photo);
    this.queue.push({ photo, document: structuredClone(document), confirm, seen, revision, writer: earlier?.writer ?? this.writer });
    this.store();
    this.send();
  }

  store() {
    try {
      if (this.queue.length) localStorage.setItem(this.prefix + this.writer, JSON.stringify(this.queue));
      else localStorage.removeItem(this.prefix + this.writer);
    } catch { /* Without storage they still wait in memory. */ }
    this.onChange();
  }

  // Resolves once everything is sent, or cannot be for now.
  async flushed() {
    while (this.queue.length && !this.problem) await new Promise(resolve => setTimeout(resolve, 20));
  }

  // Later changes to a photo build on the revision that their writer has last seen.
  seen(photo, revision, writer = this.writer) {
    this.revisions.set(photo, revision);
    for (const change of this.queue) if (change.photo === photo && change.writer === writer) change.revision = revision;
  }

  async send() {
    while (this.queue.length && !this.sending) {
      const { photo, ...body } = this.sending = this.queue[0];
      try {
        this.seen(photo, (await call("PUT", `photos/${photo}`, body)).revision, body.writer);
        this.queue.shift();
        this.problem = this.lost = null;
      } catch (error) {
        await this.recoverFrom(error, photo);
      }
      this.sending = null;
      this.store();
    }
  }

  async recoverFrom(error, photo) {
    this.problem = error.message;
    this.onChange();
    if (![400, 409, 410].includes(error.status)) return new Promise(resolve => setTimeout(resolve, RETRY_MS));
    if (error.status !== 400 && await this.onStale(error.message)) {
      if (error.status === 410) await call("POST", `photos/${photo}/restore`).catch(() => {});
      await call("POST", `photos/${photo}/open`).then(opened => this.seen(photo, opened.revision, this.sending.writer), () => {});
    } else {
      this.queue = this.queue.filter(change => change.photo !== photo);
      if (error.status !== 409) this.lost = `Your last change was not saved. ${error.message}`;
      this.onRefused(photo, error);
    }
    this.problem = null;
  }
}
