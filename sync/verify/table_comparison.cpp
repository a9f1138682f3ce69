#include "sync/verify/table_comparison.hpp"

#include <boost/unordered/unordered_flat_set.hpp>

#include "connectors/mysql/snapshot.hpp"
#include "sync/runtime/parallel.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;
using key_set = boost::unordered_flat_set<std::uint64_t>;
using difference_list = std::vector<row_difference>;

// The first sketch fits in the CPU cache; the second uses 15 MB.
constexpr std::array<std::size_t, 2> sketch_capacities{4000, 200'000};
constexpr std::size_t digests_per_batch = 1024;
constexpr std::size_t max_samples = 5;
constexpr std::size_t max_sample_rows = 20;
constexpr int max_passes = 4;
constexpr unsigned bits_per_split = 3;
constexpr std::size_t max_differing_slices = 8;

// The keys whose digest has `suffix` as its lowest `bit_count` bits.
struct key_slice {
  unsigned bit_count = 0;
  std::uint64_t suffix = 0;
  [[nodiscard]] bool contains_key(std::uint64_t key) const {
    return (key & ((std::uint64_t{1} << bit_count) - 1)) == suffix;
  }
};

class table_comparison {
 public:
  table_comparison(comparison_context& context, const table_scan& scan, bool ignores_extra_rows, comparison& result)
      : context_(context), scan_(scan), ignores_extra_rows_(ignores_extra_rows), result_(result) {}

  void run() {
    std::size_t capacity = sketch_capacities[0];
    std::size_t differing_slice_count = 0;
    for (std::deque<key_slice> pending_slices(1); !pending_slices.empty();) {
      if (differing_slice_count == max_differing_slices) {
        result_.note = "too many rows differ; the counts cover only part of the table";
        break;
      }
      const key_slice current_slice = pending_slices.front();
      pending_slices.pop_front();
      if (const auto found =
              run_comparison_pass(capacity, [&](std::uint64_t key) { return current_slice.contains_key(key); })) {
        const std::uint64_t previous_mismatch_count = get_mismatch_count();
        result_.equal += source_row_count_;
        recheck_keys(*found);
        if (get_mismatch_count() > previous_mismatch_count) ++differing_slice_count;
      } else if (std::exchange(capacity, sketch_capacities[1]) != sketch_capacities[1]) {
        pending_slices.push_front(current_slice);
      } else {
        for (std::uint64_t part = 0; part < 1U << bits_per_split; ++part)
          pending_slices.push_front(
              {current_slice.bit_count + bits_per_split, current_slice.suffix | part << current_slice.bit_count});
      }
    }
    result_.equal -= std::min(result_.equal, result_.missing + result_.different + result_.changing);
    if (get_mismatch_count() > 0) result_.result = comparison_result::different;
  }

 private:
  [[nodiscard]] std::uint64_t get_mismatch_count() const { return result_.missing + result_.extra + result_.different; }

  // Reads both sides concurrently, and stores the rows whose keys are in `sample_rows_`. Returns nullopt if the
  // differences exceed `capacity`.
  template <class predicate>
  std::optional<difference_list> run_comparison_pass(std::size_t capacity, const predicate& is_included) {
    difference_sketch sketch(capacity);
    std::mutex mutex;
    source_row_count_ = 0;
    const auto read_side = [&](std::size_t side) {
      std::vector<row_digest> batch;
      const auto flush = [&] {
        const std::scoped_lock lock(mutex);
        sketch.add(batch, side == 0 ? 1 : -1);
        if (side == 0) source_row_count_ += batch.size();
        batch.clear();
      };
      const auto add_row = [&](row_digest digest, std::string_view row) {
        if (!is_included(digest.key)) return;
        if (const auto sample = sample_rows_.find(digest.key); sample != sample_rows_.end())
          sample->second.at(side) = row;
        batch.push_back(digest);
        if (batch.size() == digests_per_batch) flush();
      };
      side == 0 ? scan_.read_source(context_.session, add_row) : scan_.read_target(context_.target, add_row);
      flush();
    };
    run_in_parallel(2, 2, context_.connections.stop, [&](const std::stop_token&) { return read_side; });
    return sketch.decode_differences();
  }

  static auto group_by_key(const difference_list& found) {
    return found | std::views::chunk_by(
                       [](const row_difference& a, const row_difference& b) { return a.digest.key == b.digest.key; });
  }

  [[nodiscard]] bool is_reportable(std::span<const row_difference> key_differences) const {
    return !ignores_extra_rows_ ||
           std::ranges::any_of(key_differences, [](const row_difference& difference) { return difference.copies > 0; });
  }

  void recheck_keys(difference_list previous) {
    key_set candidate_keys;
    for (const std::span<const row_difference> key_differences : group_by_key(previous)) {
      if (is_reportable(key_differences)) candidate_keys.insert(key_differences[0].digest.key);
    }
    for (int pass = 1; pass <= max_passes && !candidate_keys.empty(); ++pass) {
      sample_rows_.clear();
      for (const std::uint64_t key : candidate_keys | std::views::take(max_sample_rows)) sample_rows_[key];
      const position from = context_.is_streaming ? context_.wait_for_replication() : position{};
      const auto found = run_comparison_pass((4 * candidate_keys.size()) + sketch_capacities[0],
                                             [&](std::uint64_t key) { return candidate_keys.contains(key); });
      if (!found) continue;
      key_set changed_keys;
      const bool are_changed_keys_known =
          !context_.is_streaming ||
          scan_.read_changed_keys(context_.session, context_.routes, from, context_.connections.read_binlog_end(),
                                  [&](std::uint64_t key) {
                                    if (candidate_keys.contains(key)) changed_keys.insert(key);
                                  });
      candidate_keys.clear();
      difference_list unchanged;
      for (const std::span<const row_difference> key_differences : group_by_key(*found)) {
        if (!is_reportable(key_differences)) continue;
        const std::uint64_t key = key_differences[0].digest.key;
        // If the changed keys are unknown, a difference counts only if it is identical in every pass.
        const bool is_unchanged =
            !changed_keys.contains(key) && std::ranges::all_of(key_differences, [&](const row_difference& difference) {
              return std::ranges::binary_search(previous, difference);
            });
        if (is_unchanged) unchanged.insert(unchanged.end(), key_differences.begin(), key_differences.end());
        (are_changed_keys_known && !changed_keys.contains(key)) || (is_unchanged && pass == max_passes)
            ? count_mismatch(key_differences)
            : void(candidate_keys.insert(key));
      }
      previous = std::move(unchanged);
    }
    result_.changing += candidate_keys.size();
  }

  void count_mismatch(std::span<const row_difference> key_differences) {
    std::uint64_t only_source = 0;
    std::uint64_t only_target = 0;
    for (const row_difference& difference : key_differences)
      (difference.copies > 0 ? only_source : only_target) += static_cast<std::uint64_t>(std::abs(difference.copies));
    const std::uint64_t paired = std::min(only_source, only_target);
    result_.different += paired;
    result_.missing += only_source - paired;
    if (!ignores_extra_rows_) result_.extra += only_target - paired;
    const auto sample = sample_rows_.find(key_differences[0].digest.key);
    if (sample == sample_rows_.end() || result_.samples.size() == max_samples) return;
    const auto& [source_row, target_row] = sample->second;
    const mismatch_kind unpaired = only_source > 0 ? mismatch_kind::missing : mismatch_kind::extra;
    result_.samples.push_back(
        {paired > 0 ? mismatch_kind::different : unpaired,
         scan_.format_key(context_.target, only_source > 0 ? source_row : target_row),
         paired > 0 ? scan_.list_differing_columns(source_row, target_row) : std::vector<std::string>()});
  }

  comparison_context& context_;
  const table_scan& scan_;
  bool ignores_extra_rows_;
  comparison& result_;
  std::uint64_t source_row_count_ = 0;
  std::map<std::uint64_t, std::array<std::string, 2>> sample_rows_;
};

}  // namespace

position comparison_context::wait_for_replication() {
  position end_position = mysql::read_binlog_end_with_gtids(connections.get_source(), connections.get_server_info());
  mysql::wait_until_visible(connections.get_source(), connections.get_server_info(), connections.stop);
  for (auto record = connections.read_task_record(); !has_reached(connections, record, end_position.get_coordinate());
       record = connections.read_task_record()) {
    if (record.outcome != state::task_outcome::open || record.paused)
      throw user_error({.message = "replication stopped during the comparison", .hint = "run verify again"});
    sleep_for(10ms, connections.stop);
  }
  return end_position;
}

void compare_table(comparison_context& context, const table_scan& scan, bool ignores_extra_rows, comparison& result) {
  table_comparison(context, scan, ignores_extra_rows, result).run();
}

}  // namespace penstock
