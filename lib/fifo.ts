interface Node<T> {
  readonly value: T;
  next: Node<T> | undefined;
}

/** A queue whose operations stay constant in time when it is long, as `Array.shift` does not. */
export class Fifo<T> {
  private head: Node<T> | undefined = undefined;
  private tail: Node<T> | undefined = undefined;

  get first(): T | undefined {
    return this.head?.value;
  }

  push(value: T): void {
    const node = { value, next: undefined };
    if (this.tail) this.tail.next = node;
    else this.head = node;
    this.tail = node;
  }

  shift(): T | undefined {
    const node = this.head;
    this.head = node?.next;
    if (!this.head) this.tail = undefined;
    return node?.value;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let node = this.head; node; node = node.next) yield node.value;
  }
}
