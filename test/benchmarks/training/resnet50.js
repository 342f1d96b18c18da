// The shapes of ResNet-50's parameters (He et al., 2015), in the order of the forward pass.

function* convolution(outputs, inputs, side) {
  yield [outputs, inputs, side, side];
  // Its batch normalization's scale and shift.
  yield* [[outputs], [outputs]];
}

function* parameters() {
  yield* convolution(64, 3, 7);
  let channels = 64;
  for (const [stage, blocks] of [3, 4, 6, 3].entries()) {
    const width = 64 << stage;
    for (let block = 0; block < blocks; block++) {
      yield* convolution(width, channels, 1);
      yield* convolution(width, width, 3);
      yield* convolution(4 * width, width, 1);
      if (block === 0) yield* convolution(4 * width, channels, 1);
      channels = 4 * width;
    }
  }
  yield* [[1000, channels], [1000]];
}

export const SHAPES = [...parameters()];
export const LENGTHS = SHAPES.map((shape) => shape.reduce((product, size) => product * size));
