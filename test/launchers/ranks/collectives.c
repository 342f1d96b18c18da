// Runs every collective in MPI on <folder>/input-<rank>, as collectives.js does in ringwire. Each record
// of <folder>/mpich-<rank> is a name, a space, a 32-bit length and the result's bytes.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
enum { kMaxRanks = 8, kMaxBytes = 1 << 20 };

static const struct {
  const char* name;
  MPI_Datatype type;
  int width;
} types[] = {{"Int8", MPI_INT8_T, 1},      {"Uint8", MPI_UINT8_T, 1},     {"Int16", MPI_INT16_T, 2},
             {"Uint16", MPI_UINT16_T, 2},  {"Int32", MPI_INT32_T, 4},     {"Uint32", MPI_UINT32_T, 4},
             {"BigInt64", MPI_INT64_T, 8}, {"BigUint64", MPI_UINT64_T, 8}};
static const struct {
  const char* name;
  MPI_Op op;
} ops[] = {{"sum", MPI_SUM},  {"prod", MPI_PROD}, {"min", MPI_MIN}, {"max", MPI_MAX},
           {"and", MPI_BAND}, {"or", MPI_BOR},    {"xor", MPI_BXOR}};
static const int units[] = {3, 5003};

static _Alignas(8) uint8_t in[kMaxBytes], out[kMaxBytes];
static int rank, size, t, unit;
static FILE* file;

static void Record(const char* call, const char* op, int count) {
  fprintf(file, "%s/%s/%s/%d ", call, op, types[t].name, unit);
  const int32_t bytes = count * types[t].width;
  fwrite(&bytes, sizeof bytes, 1, file);
  fwrite(out, 1, bytes, file);
}

// Unequal counts, of which some are zero. Returns their sum.
static int Spread(int* counts, int* offsets, int step, int start) {
  int total = 0;
  for (int i = 0; i < size; total += counts[i++]) {
    counts[i] = (start + step * i) % 4 * unit;
    offsets[i] = total;
  }
  return total;
}

// MPICH 4.0 compares unsigned integers as signed ones, and so is no reference for their min and max.
static int OrdersUnsigned(void) {
  uint8_t large = 200, larger = 1;
  MPI_Reduce_local(&large, &larger, 1, MPI_UINT8_T, MPI_MAX);
  return larger == large;
}

static void RunCases(void) {
  const MPI_Datatype type = types[t].type;
  const MPI_Comm world = MPI_COMM_WORLD;
  const int root = size - 2;
  int counts[kMaxRanks], offsets[kMaxRanks], sent[kMaxRanks], sent_offsets[kMaxRanks];
  const int total = Spread(counts, offsets, 1, 3);

  for (int o = 0; o < LENGTH(ops); o++) {
    const MPI_Op op = ops[o].op;
    if ((op == MPI_MIN || op == MPI_MAX) && strchr(types[t].name, 'U') && !OrdersUnsigned()) continue;
    MPI_Allreduce(in, out, unit, type, op, world);
    Record("allreduce", ops[o].name, unit);
    MPI_Reduce(in, out, unit, type, op, root, world);
    Record("reduce", ops[o].name, rank == root ? unit : 0);
    MPI_Scan(in, out, unit, type, op, world);
    Record("scan", ops[o].name, unit);
    MPI_Exscan(in, out, unit, type, op, world);
    Record("exscan", ops[o].name, rank ? unit : 0);  // MPI leaves rank 0's undefined.
    MPI_Reduce_scatter_block(in, out, unit, type, op, world);
    Record("reduceScatter", ops[o].name, unit);
    MPI_Reduce_scatter(in, out, counts, type, op, world);
    Record("reduceScatterv", ops[o].name, counts[rank]);
  }
  memcpy(out, in, unit * types[t].width);
  MPI_Bcast(out, unit, type, root, world);
  Record("broadcast", "", unit);
  MPI_Allgather(in, unit, type, out, unit, type, world);
  Record("allgather", "", unit * size);
  MPI_Allgatherv(in, counts[rank], type, out, counts, offsets, type, world);
  Record("allgatherv", "", total);
  MPI_Gather(in, unit, type, out, unit, type, root, world);
  Record("gather", "", rank == root ? unit * size : 0);
  MPI_Gatherv(in, counts[rank], type, out, counts, offsets, type, root, world);
  Record("gatherv", "", rank == root ? total : 0);
  MPI_Scatter(in, unit, type, out, unit, type, root, world);
  Record("scatter", "", unit);
  MPI_Scatterv(in, counts, offsets, type, out, counts[rank], type, root, world);
  Record("scatterv", "", counts[rank]);
  MPI_Alltoall(in, unit, type, out, unit, type, world);
  Record("alltoall", "", unit * size);
  // Rank a sends rank b (a + 2b) % 4 units.
  Spread(sent, sent_offsets, 2, rank);
  const int received = Spread(counts, offsets, 1, 2 * rank);
  MPI_Alltoallv(in, sent, sent_offsets, type, out, counts, offsets, type, world);
  Record("alltoallv", "", received);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  char path[4096];
  snprintf(path, sizeof path, "%s/input-%d", argv[1], rank);
  file = fopen(path, "rb");
  if (!file || fread(in, 1, sizeof in, file) != sizeof in) MPI_Abort(MPI_COMM_WORLD, 1);
  snprintf(path, sizeof path, "%s/mpich-%d", argv[1], rank);
  file = freopen(path, "wb", file);
  for (t = 0; t < LENGTH(types); t++) {
    for (int u = 0; u < LENGTH(units); u++) {
      unit = units[u];
      RunCases();
    }
  }
  fclose(file);
  if (rank == 0 && !OrdersUnsigned()) puts("without unsigned min and max");
  return MPI_Finalize();
}
