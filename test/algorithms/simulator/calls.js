/**
 * What each collective means, stated without any plan. A call is `{ collective, topology, count, root }`,
 * with `counts` if they are unequal, or for alltoall `matrix[from][to]`.
 */
import { combine, complete, contribution } from './values.js';

export const REDUCTIONS = ['allreduce', 'reduce', 'scan', 'exclusiveScan', 'reduceScatter'];
export const CHUNKED = ['allgather', 'reduceScatter', 'alltoall', 'gather', 'scatter'];

export const canBeInPlace = ({ collective, matrix }) =>
  collective === 'alltoall' ? !matrix : !CHUNKED.includes(collective);

export function problemOf({ topology, count, counts, matrix, root }, rank, inPlace) {
  const incoming = matrix?.map((row) => row[rank]) ?? counts;
  return { rank, topology, count, counts: incoming, sendCounts: matrix?.[rank], root, inPlace };
}

function tabulate(length, valueAt) {
  const values = new Int32Array(length);
  for (let index = 0; index < length; index++) values[index] = valueAt(index);
  return values;
}

const total = (counts) => counts.reduce((sum, count) => sum + count, 0);

/** Functions of a rank: how long its input is, and what its output must hold. Undefined means it has none. */
export function specify({ collective, topology: { size, ring }, count, counts, matrix, root }) {
  const lengths = counts ?? ring.map(() => count);
  const all = total(lengths);
  const share = (values, rank) => values.subarray(total(lengths.slice(0, rank))).subarray(0, lengths[rank]);
  const inputOf = (rank, length) => tabulate(length, (index) => contribution(rank, index));
  const atRoot = (value) => (rank) => (rank === root ? value : undefined);
  const everywhere = (value) => () => value;

  /** Element r is the left fold of ranks 0 to r. */
  const prefixes = (length) => {
    const folds = [inputOf(0, length)];
    for (let rank = 1; rank < size; rank++) {
      folds.push(folds[rank - 1].map((value, index) => combine(value, contribution(rank, index))));
    }
    return (last) => folds[last]?.map((value) => complete(value, last + 1));
  };
  const joined = (lengthFrom, startAt = everywhere(0)) => {
    const values = [];
    for (let from = 0; from < size; from++) {
      for (let index = 0; index < lengthFrom(from); index++) {
        values.push(contribution(from, startAt(from) + index));
      }
    }
    return values;
  };

  switch (collective) {
    case 'barrier':
      return { inputLength: everywhere(0), output: everywhere([]) };
    case 'broadcast':
      return { inputLength: atRoot(count), output: everywhere(inputOf(root, count)) };
    case 'allreduce':
    case 'reduce': {
      const where = collective === 'reduce' ? atRoot : everywhere;
      return { inputLength: everywhere(count), output: where(prefixes(count)(size - 1)) };
    }
    case 'scan':
    case 'exclusiveScan': {
      const upTo = prefixes(count);
      return {
        inputLength: everywhere(count),
        output: (rank) => upTo(collective === 'scan' ? rank : rank - 1),
      };
    }
    case 'allgather':
    case 'gather': {
      const where = collective === 'gather' ? atRoot : everywhere;
      return { inputLength: (rank) => lengths[rank], output: where(joined((from) => lengths[from])) };
    }
    case 'reduceScatter': {
      const reduced = prefixes(all)(size - 1);
      return { inputLength: everywhere(all), output: (rank) => share(reduced, rank) };
    }
    case 'scatter': {
      const whole = inputOf(root, all);
      return { inputLength: atRoot(all), output: (rank) => share(whole, rank) };
    }
    case 'alltoall':
      return {
        inputLength: (rank) => (matrix ? total(matrix[rank]) : all),
        output: (rank) =>
          joined(
            (from) => matrix?.[from][rank] ?? count,
            (from) => (matrix ? total(matrix[from].slice(0, rank)) : rank * count),
          ),
      };
    default:
      throw new Error(`No such collective: ${collective}`);
  }
}
