import { checkInteger, show } from '../api/request.js';
import { DataType, typeOfArray } from '../data-types.js';

/** A tensor's dimensions, or its number of elements. */
export type Shape = number | readonly number[];

/** One for each tensor. A tensor that took no part in the loss has none. */
export type Gradients = readonly (Float32Array | null | undefined)[];

export function describeShapes(shapes: readonly Shape[]): string[] {
  return shapes.map((shape, index) => `tensor ${index} of shape [${[shape].flat().join(', ')}]`);
}

/** Tensors laid end to end in one array. */
export class Layout {
  /** Where each tensor starts, and then where the last one ends. */
  readonly starts = [0];

  constructor(readonly shapes: readonly Shape[]) {
    if (!(shapes instanceof Array))
      throw new TypeError(`shapes must be an array with each tensor's shape, not ${show(shapes)}.`);
    for (const shape of shapes) {
      const dimensions = [shape].flat().map((size) => checkInteger('A dimension', size, 0, 2 ** 40));
      this.starts.push(this.length + dimensions.reduce((product, size) => product * size, 1));
    }
  }

  get length(): number {
    return this.starts.at(-1)!;
  }

  lengthOf(index: number): number {
    return this.starts[index + 1] - this.starts[index];
  }

  viewsOf(flat: Float32Array): Float32Array[] {
    return this.shapes.map((_, index) => flat.subarray(this.starts[index], this.starts[index + 1]));
  }

  checkTensor(index: number, values: unknown): void {
    const length = this.lengthOf(index);
    if (typeOfArray(values) !== DataType.Float32)
      throw new TypeError(`Tensor ${index} must be a Float32Array, not ${show(values)}.`);
    if ((values as Float32Array).length !== length)
      throw new RangeError(
        `Tensor ${index} must have ${length} elements, not ${(values as Float32Array).length}.`,
      );
  }

  checkGradients(gradients: Gradients): void {
    if (!(gradients instanceof Array))
      throw new TypeError(`gradients must be an array of Float32Arrays, not ${show(gradients)}.`);
    if (gradients.length !== this.shapes.length)
      throw new RangeError(`There must be ${this.shapes.length} gradients, not ${gradients.length}.`);
    gradients.forEach((gradient, index) => gradient != null && this.checkTensor(index, gradient));
  }
}
