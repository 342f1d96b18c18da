// 10,000 digits of MNIST (Yann LeCun and Corinna Cortes, CC BY-SA 3.0), from Juan Cazala's `mnist` package (MIT).
import { createRequire } from 'node:module';

export const SIDE = 28;
export const PIXELS = SIDE * SIDE;

const classes = createRequire(import.meta.url)('mnist') as { length: number; raw: number[] }[];

export interface Batch {
  size: number;
  images: Float32Array<ArrayBuffer>;
  labels: Int32Array<ArrayBuffer>;
}

export class Digits {
  readonly length: number;
  private readonly images: Float32Array[] = [];
  private readonly labels: number[] = [];

  /** `wanted` picks by a digit's number within its class. */
  constructor(wanted: (index: number) => boolean) {
    for (let label = 0; label < 10; label++) {
      const pixels = new Float32Array(classes[label].raw);
      for (let index = 0; index < classes[label].length; index++) {
        if (!wanted(index)) continue;
        this.images.push(pixels.subarray(index * PIXELS, (index + 1) * PIXELS));
        this.labels.push(label);
      }
    }
    this.length = this.labels.length;
  }

  /** All of them, unless told which. */
  take(indices: ArrayLike<number> = [...this.labels.keys()]): Batch {
    const images = new Float32Array(indices.length * PIXELS);
    for (let row = 0; row < indices.length; row++) images.set(this.images[indices[row]], row * PIXELS);
    return { size: indices.length, images, labels: Int32Array.from(indices, (index) => this.labels[index]) };
  }
}

export const training = new Digits((index) => index % 5 !== 0);
export const heldOut = new Digits((index) => index % 5 === 0);
