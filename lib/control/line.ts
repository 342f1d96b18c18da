import { MessageChannel, type MessagePort, receiveMessageOnPort } from 'node:worker_threads';

import { native } from '../native/core.js';

export interface LineEnd {
  readonly port: MessagePort;
  readonly bell: number;
  /** Counts the messages for the end that polls. */
  readonly counter: Int32Array;
}

/** The end that polls, and the end that has an event loop. Each can be passed to a thread with its port. */
export function createLineEnds(): [polling: LineEnd, listening: LineEnd] {
  const { port1, port2 } = new MessageChannel();
  const shared = { bell: native.createBell(), counter: new Int32Array(new SharedArrayBuffer(4)) };
  return [
    { port: port1, ...shared },
    { port: port2, ...shared },
  ];
}

/** Messages between two threads, one of which may be in a blocking call and so cannot use its event loop. */
export class Line<Out, In> {
  readonly bell: number;
  private readonly port: MessagePort;
  private readonly counter: Int32Array;
  private seen = 0;

  constructor(end: LineEnd) {
    ({ port: this.port, bell: this.bell, counter: this.counter } = end);
  }

  /** For the end that polls. */
  post(message: Out): void {
    this.port.postMessage(message);
  }

  /** For the end that listens: posts, and wakes the other end. */
  notify(message: Out): void {
    this.port.postMessage(message);
    Atomics.add(this.counter, 0, 1);
    native.ringBell(this.bell);
  }

  listen(onMessage: (message: In) => void): void {
    this.port.on('message', onMessage);
  }

  /** Cheap enough for every pass of a spin. */
  hasMail(): boolean {
    return this.counter[0] !== this.seen;
  }

  take(): In[] {
    this.seen = Atomics.load(this.counter, 0);
    const messages: In[] = [];
    for (let entry; (entry = receiveMessageOnPort(this.port));) messages.push(entry.message as In);
    return messages;
  }
}
