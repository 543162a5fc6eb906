// One rank of the MPI benchmark. collectives.py starts them with mpirun.
#include <mpi.h>

#include "timing.h"

namespace rankcheck::bench {
namespace {

Call bind(Collective collective, Floats input, Floats output, int world) {
  const int length = static_cast<int>(input.size());
  const int chunk = length / world;
  const float* in = input.data();
  float* out = output.data();
  if (collective == kAllGather) {
    return [=] { MPI_Allgather(in, length, MPI_FLOAT, out, length, MPI_FLOAT, MPI_COMM_WORLD); };
  }
  if (collective == kAllReduce) {
    return [=] { MPI_Allreduce(MPI_IN_PLACE, out, length, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); };
  }
  if (collective == kReduceScatter) {
    return [=] { MPI_Reduce_scatter_block(in, out, chunk, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); };
  }
  return [=] { MPI_Alltoall(in, chunk, MPI_FLOAT, out, chunk, MPI_FLOAT, MPI_COMM_WORLD); };
}

double max(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

void run(std::span<char*> arguments) {
  int rank = 0;
  int world = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world);
  const Peer peer{.name = "mpi",
                  .rank = static_cast<size_t>(rank),
                  .world = static_cast<size_t>(world),
                  .bind = [&](Collective collective, Floats input,
                              Floats output) { return bind(collective, input, output, world); },
                  .max = max};
  measure(peer, arguments);
}

}  // namespace
}  // namespace rankcheck::bench

int main(int argc, char** argv) try {
  if (argc < 4) throw std::invalid_argument("expected FOLDER SECONDS BYTES...");
  MPI_Init(nullptr, nullptr);
  rankcheck::bench::run({argv + 1, argv + argc});
  MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}
