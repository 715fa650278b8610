// The body of the one kernel that inference launches. `Sum::arguments` in mod.rs lists its arguments in this order.
//
// A thread works out one number of the result, in a fixed order, so a row does not depend on the batch around it. A term
// whose size is 0 is absent. It skips what lies outside the buffers, so that no content of `indices` can make it read there.

static __device__ float dot(const float *inputs, unsigned count, const float *weights, unsigned width) {
    float sum = 0.0f;
    for (unsigned inner = 0; inner < count; inner++) sum = fmaf(inputs[inner], weights[(size_t)inner * width], sum);
    return sum;
}

// `indices` holds the `rows + 1` starts of a pattern, and then its columns.
static __device__ float gather(
    const float *indices, unsigned entries, const float *table, unsigned table_rows, unsigned row, unsigned rows,
    unsigned width
) {
    unsigned end = __float_as_uint(indices[row + 1]);
    float sum = 0.0f;
    for (unsigned entry = __float_as_uint(indices[row]); entry < end && entry < entries; entry++) {
        unsigned column = __float_as_uint(indices[rows + 1 + entry]);
        if (column < table_rows) sum += table[(size_t)column * width];
    }
    return sum;
}

KERNEL void sum(
    float *out, const float *weights, const float *bias, const float *first, const float *second,
    const float *indices, const float *table, const float *other_indices, const float *other_table,
    const float *scales, const float *added,
    unsigned rows, unsigned width, unsigned first_width, unsigned second_width,
    unsigned entries, unsigned table_rows, unsigned other_entries, unsigned other_table_rows,
    unsigned has_scales, unsigned has_added, unsigned activation, float shift
) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned row = at / width, column = at % width;
    if (row >= rows) return;
    float total = 0.0f;
    if (table_rows) total = gather(indices, entries, table + column, table_rows, row, rows, width);
    if (has_scales) total *= scales[row];
    if (other_table_rows) {
        total += gather(other_indices, other_entries, other_table + column, other_table_rows, row, rows, width);
    }
    if (has_added) total += added[at];
    if (first_width) {
        total += bias[column];
        total += dot(first + (size_t)row * first_width, first_width, weights + column, width);
        total += dot(second + (size_t)row * second_width, second_width, weights + (size_t)first_width * width + column, width);
    }
    // Unlike `fmaxf`, a comparison lets a NaN through to be reported.
    if (activation == 1) total = total < 0.0f ? 0.0f : total;
    if (activation == 2) {
        total += shift;
        total = (total < 0.0f ? 0.0f : total) + logf(expf(-fabsf(total)) + 1.0f);
    }
    out[at] = total;
}
