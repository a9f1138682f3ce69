#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "connectors/mysql/binlog/row_decoder.hpp"
#include "schema/plan/routing_table.hpp"

namespace penstock {

// Associates a binlog table id with its route and decoder.
struct table_binding {
  std::string description;
  const route* to = nullptr;  // nullptr if its row events are ignored
  std::optional<mysql::row_decoder> decoder;
  std::string mismatch;  // why `decoder` is empty
};

// Caches table maps, and builds the decoder of each once per routing table.
class table_bindings {
 public:
  explicit table_bindings(const dialect& server) : server_(server) {}

  void set_routes(std::shared_ptr<const routing_table> routes);
  void add(const mysql::event::table_map& map);
  // Throws malformed_data_error if no table map has been added for `id`.
  [[nodiscard]] const table_binding& at(std::uint64_t id) const;
  // Evicts all bindings if too many obsolete ids have accumulated. Call only between transactions.
  void evict_obsolete_ids();

  [[nodiscard]] const std::shared_ptr<const routing_table>& get_routes() const { return routes_; }
  [[nodiscard]] bool has(std::uint64_t id) const { return bindings_by_id_.contains(id); }

 private:
  void compile(table_binding& binding) const;

  const dialect& server_;
  std::shared_ptr<const routing_table> routes_;
  std::unordered_map<std::uint64_t, table_binding> bindings_by_id_;
};

// Calls `on_row`, until it returns false, with the before and after image of each row; either may be nullptr. `images`
// are reused. Columns that an after image omits are copied from the before image.
void for_each_row(const mysql::event::rows& rows, const mysql::row_decoder& decoder,
                  std::array<mysql::row_image, 2>& images,
                  const std::function<bool(mysql::row_image* before, mysql::row_image* after)>& on_row);

}  // namespace penstock
