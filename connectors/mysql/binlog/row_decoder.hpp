#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "connectors/mysql/binlog/event.hpp"
#include "schema/model/dialect.hpp"
#include "schema/model/source_table.hpp"
#include "schema/values/value.hpp"

namespace penstock::mysql {

// The table map in the binlog does not match the tracked definition.
struct definition_mismatch_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The before or after image of a row. Values point into the event or into `buffers`, which are reused.
struct row_image {
  std::vector<value> values;  // one for each column of the definition
  std::vector<char> present;  // MINIMAL and NOBLOB images omit columns
  bool is_complete = true;
  bool is_history = false;           // a past version of a system-versioned row
  bool lacks_base_document = false;  // a partial JSON update whose before image lacks the document
  std::vector<std::string> buffers;
  std::vector<std::string_view> documents;  // binary JSON, for partial updates
};

source_name get_table_name(const event::table_map& map);

// Decodes the rows of one table. By default the binlog has no column names, signedness or ENUM values, so these come
// from the tracked definition.
class row_decoder {
 public:
  // Throws definition_mismatch_error. Both this and `decode` throw malformed_data_error.
  row_decoder(const event::table_map& map, const source_table& table, const dialect& server);

  // Reads one image from `data`. For the after image of a partial JSON update, pass the `before` image.
  void decode(byte_reader& data, std::string_view column_bitmap, row_image& image,
              const row_image* before = nullptr) const;
  [[nodiscard]] std::size_t get_logged_column_count() const { return columns_.size(); }

 private:
  struct column {
    std::uint8_t logged_type = 0;
    std::uint32_t size = 0;  // bytes of the value or of its length; digits of a decimal
    std::uint32_t scale = 0;
    std::uint32_t max_bytes = 0;
    std::uint32_t padded_bytes = 0;  // the binlog omits the trailing zero bytes of a BINARY value
    bool is_unsigned = false;
  };

  static column read_column(std::uint8_t logged_type, byte_reader& metadata);
  static bool matches_type(const column& logged, const column_type& type);
  static value read_value(byte_reader& data, const column& logged, std::string& buffer);

  std::vector<column> columns_;  // the columns of the definition, then hidden columns
  std::size_t visible_column_count_;
  std::size_t json_column_count_ = 0;
  std::optional<std::size_t> period_end_index_;
};

}  // namespace penstock::mysql
