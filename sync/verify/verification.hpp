#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace penstock {

enum class comparison_result : std::uint8_t { equal, different, not_comparable };
enum class mismatch_kind : std::uint8_t { missing, extra, different };

struct row_sample {
  mismatch_kind kind = mismatch_kind::different;
  std::string key;
  std::vector<std::string> columns;  // the columns that differ
};

// The result for one target table or view.
struct comparison {
  std::string source;  // for a merged table, the first of `sources`
  std::vector<std::string> sources;
  std::string target;
  bool is_view = false;
  comparison_result result = comparison_result::equal;
  std::uint64_t equal = 0;
  std::uint64_t missing = 0;
  std::uint64_t extra = 0;
  std::uint64_t different = 0;
  std::uint64_t changing = 0;  // keys that were not compared, because the source wrote them during every pass
  std::string note;
  std::vector<row_sample> samples;
  bool note_has_row_data = false;  // `note` is a server error, which may quote values
};

struct verification {
  bool equal = true;
  std::vector<comparison> objects;
  std::vector<std::string> repaired;
};

}  // namespace penstock
