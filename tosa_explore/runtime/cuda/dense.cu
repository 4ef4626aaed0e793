// A convolution as a product of two matrices: a row of terms for each window, and one for each output channel.
// The windows are never written out. launching.py declares the tile's sizes, LANES, the types and `finish`.
// Tensor cores are not used, because they round the factors to 10 bits.
//
// A block makes a tile of CELLS x OUTPUTS sums, and takes TERMS terms at a time into shared memory. Its threads form
// TEAMS, which share those terms, so that a small layer fills the GPU too. A thread keeps ROWS x COLUMNS sums.
// A tile that overhangs the result repeats the last cell or channel, and stores the same number there again.

constexpr int DOWN = CELLS / ROWS, ACROSS = OUTPUTS / COLUMNS, TEAMS = THREADS / (DOWN * ACROSS);
constexpr int LOADS_IN_A_ROW = TERMS / LANES, ROWS_AT_ONCE = THREADS / LOADS_IN_A_ROW;
constexpr int CELL_LOADS = (CELLS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
constexpr int WEIGHT_LOADS = (OUTPUTS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
constexpr int PITCH = TERMS + 4;  // puts neighbouring rows in different banks

using Four = Lanes<Sum, 4>;

union alignas(Four) Shared {
  struct {
    Sum cells[CELLS][PITCH], weights[OUTPUTS][PITCH];
  } terms;
  Sum sums[TEAMS][CELLS * OUTPUTS];
};

// Adds this thread's share of the products of the terms in shared memory.
__device__ __forceinline__ void accumulate(const Shared& shared, Sum (&sums)[ROWS][COLUMNS]) {
  const int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS % DOWN, team = threadIdx.x / (DOWN * ACROSS);
#pragma unroll
  for (int step = 0; step < TERMS / TEAMS; step += 4) {
    const int term = team * (TERMS / TEAMS) + step;
    Four cells[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row) cells[row] = (const Four&)shared.terms.cells[down + row * DOWN][term];
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column) {
      const Four weights = (const Four&)shared.terms.weights[across + column * ACROSS][term];
#pragma unroll
      for (int at = 0; at < 4; ++at)
#pragma unroll
        for (int row = 0; row < ROWS; ++row)
          sums[row][column] = multiply_add(cells[row].at[at], weights.at[at], sums[row][column]);
    }
  }
}

// A batch of matrix products has several problems, each with its own weights and `cells` rows of the result.
extern "C" __global__ void __launch_bounds__(THREADS, sizeof(Stored) * LANES == 16 ? BLOCKS : 1)
    dense(const Lanes<Stored, LANES>* __restrict__ input, const Lanes<Sum, LANES>* __restrict__ weight,
          Result* __restrict__ output, int zero_point, Windows windows, unsigned cells, unsigned outputs,
          unsigned groups OPERANDS) {
  __shared__ Shared shared;
  __shared__ Place starts[CELLS];
  const unsigned tiles_across = (outputs + OUTPUTS - 1) / OUTPUTS, tiles_down = (cells + CELLS - 1) / CELLS;
  const unsigned problem = blockIdx.x / tiles_across / tiles_down;
  const unsigned first_cell = blockIdx.x / tiles_across % tiles_down * CELLS;
  const unsigned first_output = blockIdx.x % tiles_across * OUTPUTS;
  const unsigned row_length = windows.d.kernel * windows.h.kernel * windows.w.kernel * groups;
  const auto cell_at = [&](unsigned row) { return problem * cells + min(first_cell + row, cells - 1); };
  const auto output_at = [&](unsigned row) { return min(first_output + row, outputs - 1); };
  for (unsigned row = threadIdx.x; row < CELLS; row += THREADS) starts[row] = windows.start(cell_at(row));
  __syncthreads();

  // The next terms wait in registers, so that they load while those before them are multiplied.
  Lanes<Stored, LANES> next_cells[CELL_LOADS];
  Lanes<Sum, LANES> next_weights[WEIGHT_LOADS];
  const unsigned place_in_row = threadIdx.x % LOADS_IN_A_ROW, first_row = threadIdx.x / LOADS_IN_A_ROW;
  const auto load = [&](unsigned done) {
    const unsigned column = done + place_in_row;
    const Place offset = windows.offset(column / groups);
#pragma unroll
    for (int at = 0; at < CELL_LOADS; ++at) {
      const Place start = starts[(first_row + at * ROWS_AT_ONCE) % CELLS];
      for (int lane = 0; lane < LANES; ++lane) next_cells[at].at[lane] = zero_point;
      if (column < row_length & windows.is_real(start, offset))
        next_cells[at] = input[(start.cell + offset.cell) * groups + column % groups];
    }
#pragma unroll
    for (int at = 0; at < WEIGHT_LOADS; ++at) {
      const unsigned row = problem * outputs + output_at((first_row + at * ROWS_AT_ONCE) % OUTPUTS);
      next_weights[at] = {};
      if (column < row_length) next_weights[at] = weight[row * row_length + column];
    }
  };
  const auto share = [&] {
#pragma unroll
    for (int at = 0; at < CELL_LOADS; ++at) {
      Lanes<Sum, LANES> terms;
      for (int lane = 0; lane < LANES; ++lane) terms.at[lane] = centred<Sum>(next_cells[at].at[lane], zero_point);
      if (const unsigned row = first_row + at * ROWS_AT_ONCE; row < CELLS)
        (Lanes<Sum, LANES>&)shared.terms.cells[row][place_in_row * LANES] = terms;
    }
#pragma unroll
    for (int at = 0; at < WEIGHT_LOADS; ++at)
      if (const unsigned row = first_row + at * ROWS_AT_ONCE; row < OUTPUTS)
        (Lanes<Sum, LANES>&)shared.terms.weights[row][place_in_row * LANES] = next_weights[at];
  };

  Sum sums[ROWS][COLUMNS] = {};
  load(0);
  for (unsigned done = 0; done < row_length; done += LOADS_IN_A_ROW) {
    share();
    __syncthreads();
    if (done + LOADS_IN_A_ROW < row_length) load(done + LOADS_IN_A_ROW);
    accumulate(shared, sums);
    __syncthreads();
  }

  const int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS % DOWN, team = threadIdx.x / (DOWN * ACROSS);
#pragma unroll
  for (int row = 0; row < ROWS; ++row)
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column)
      shared.sums[team][(down + row * DOWN) * OUTPUTS + across + column * ACROSS] = sums[row][column];
  __syncthreads();
#pragma unroll 8
  for (unsigned first = 0; first < CELLS * OUTPUTS; first += THREADS) {
    const unsigned at = (first + threadIdx.x) % (CELLS * OUTPUTS);
    const unsigned cell = cell_at(at / OUTPUTS), channel = output_at(at % OUTPUTS);
    Sum total = shared.sums[0][at];
#pragma unroll
    for (int other = 1; other < TEAMS; ++other) total = multiply_add(shared.sums[other][at], (Sum)1, total);
    output[cell * outputs + channel] = finish(total, cell, channel PASSED);
  }
}
