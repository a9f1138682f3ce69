#include "sync/verify/difference_sketch.hpp"

#include <algorithm>
#include <numeric>

#include <boost/container_hash/hash.hpp>

namespace penstock {
namespace {

std::uint64_t hash_digest(row_digest digest, std::size_t seed) {
  boost::hash_combine(seed, digest.key);
  boost::hash_combine(seed, digest.row);
  return seed;
}

std::uint64_t compute_checksum(row_digest digest, std::int64_t copies) {
  return hash_digest(digest, 0x5eed) * static_cast<std::uint64_t>(copies);
}

}  // namespace

// Decoding with four partitions needs 1.3 cells per row; this allocates 1.5.
difference_sketch::difference_sketch(std::size_t capacity) : cells_(((capacity * 3 / 8) + 32) * partition_count) {}

std::array<std::size_t, difference_sketch::partition_count> difference_sketch::get_cell_indexes(
    row_digest digest) const {
  const std::size_t width = cells_.size() / partition_count;
  const std::array words{hash_digest(digest, 1), hash_digest(digest, 2)};
  std::array<std::size_t, partition_count> result{};
  for (std::size_t i = 0; i < partition_count; ++i) {
    const std::uint64_t fraction = static_cast<std::uint32_t>(words.at(i / 2) >> (32 * (i % 2)));
    result.at(i) = (i * width) + (fraction * width >> 32);
  }
  return result;
}

void difference_sketch::add(std::span<const row_digest> rows, std::int64_t copies) {
  for (const row_digest digest : rows) {
    const std::uint64_t checksum = compute_checksum(digest, copies);
    for (const std::size_t index : get_cell_indexes(digest)) {
      cell& current = cells_[index];
      current = {current.keys + (int128{digest.key} * copies), current.rows + (int128{digest.row} * copies),
                 current.count + copies, current.checksum + checksum};
    }
  }
}

std::optional<std::vector<row_difference>> difference_sketch::decode_differences() {
  std::vector<row_difference> found;
  std::vector<std::size_t> pending_indexes(cells_.size());
  std::ranges::iota(pending_indexes, 0);
  while (!pending_indexes.empty()) {
    const cell current = cells_[pending_indexes.back()];
    pending_indexes.pop_back();
    if (current.count == 0) continue;
    const row_digest digest{static_cast<std::uint64_t>(current.keys / current.count),
                            static_cast<std::uint64_t>(current.rows / current.count)};
    if (compute_checksum(digest, current.count) != current.checksum) continue;
    found.push_back({digest, current.count});
    add({&digest, 1}, -current.count);
    std::ranges::copy(get_cell_indexes(digest), std::back_inserter(pending_indexes));
  }
  if (std::ranges::any_of(cells_, [](const cell& current) { return current != cell{}; })) return std::nullopt;
  std::ranges::sort(found);
  return found;
}

}  // namespace penstock
