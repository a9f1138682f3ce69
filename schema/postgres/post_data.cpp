#include "schema/postgres/post_data.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "schema/postgres/naming.hpp"
#include "schema/text.hpp"
#include "schema/translate/table_expressions.hpp"
#include "schema/values/charset.hpp"

namespace penstock {
namespace {

constexpr const char* same_definition_requirement = "the same definition in every shard";

std::string format_referential_action(std::string_view event, referential_action action) {
  if (action == referential_action::none) return "";
  return fmt::format(" ON {} {}", event, action == referential_action::cascade ? "CASCADE" : "SET NULL");
}

std::string format_foreign_key(const std::vector<std::string>& columns, const std::string& parent,
                               const std::vector<std::string>& parent_columns, const foreign_key& key) {
  return fmt::format("FOREIGN KEY ({}) REFERENCES {} ({}){}{}", join(columns, ", "), parent, join(parent_columns, ", "),
                     format_referential_action("DELETE", key.on_delete),
                     format_referential_action("UPDATE", key.on_update));
}

// An assignment in the trigger function, and the shards that define it.
struct trigger_assignment {
  std::string sql;  // empty if it cannot be translated
  bool is_on_update = false;
  std::string description;
  std::vector<std::string> shards;
};

class post_data_builder {
 public:
  post_data_builder(const target_table_entry& table, std::span<const source_table_entry* const> source_entries,
                    const catalog& tables, const mapping_context& context)
      : model_(table.model), source_entries_(source_entries), tables_(tables), context_(context) {}

  post_data_objects build() {
    add_unique_constraints();
    for (const source_table_entry* source_entry : source_entries_) {
      add_table_constraints(*source_entry);
      const auto column_names = get_target_column_names(*source_entry, context_.task);
      for (const auto& [source, name] : std::views::zip(source_entry->source.columns, column_names)) {
        if (const target_column* column = model_.find_column(name)) add_column_objects(*source_entry, source, *column);
      }
    }
    add_trigger();
    return std::move(result_);
  }

 private:
  static std::string describe_object(const source_table_entry& source_entry, const std::string& source_text) {
    return fmt::format("{} of {}", charset().convert(source_text), source_entry.source.name.to_text());
  }

  // Lists the object as skipped if `add_object` throws.
  template <class function>
  void try_add(const std::string& description, const function& add_object) {
    try {
      add_object(description);
    } catch (const std::runtime_error& error) {
      result_.skipped_objects.push_back(fmt::format("{}: it needs {}", description, error.what()));
    }
  }

  // Whether no earlier shard has an object with this identity.
  bool is_first_occurrence(const source_table_entry& source_entry, const std::string& identity) {
    return first_shards_.try_emplace(identity, &source_entry).first->second == &source_entry;
  }

  template <class predicate>
  void require_in_every_shard(const predicate& has_object) const {
    if (!std::ranges::all_of(source_entries_, has_object, &source_table_entry::source))
      throw untranslatable_error(same_definition_requirement);
  }

  void add_constraint(post_data_constraint constraint) {
    constraint.name = make_unique_identifier(constraint.name, [&](const std::string& name) {
      return has_name(result_.constraints, name) || has_name(model_.indexes, name);
    });
    result_.constraints.push_back(std::move(constraint));
  }

  // PostgreSQL attaches a constraint only to an index of whole columns in ascending order.
  void add_unique_constraints() {
    const auto is_plain = [](const index_part& part) { return part.sql.empty() && !part.descending; };
    for (const target_index& index : model_.indexes) {
      if (!index.unique || index.primary || !std::ranges::all_of(index.parts, is_plain)) continue;
      result_.constraints.push_back(
          {.kind = constraint_kind::unique,
           .name = index.name,
           .definition = "UNIQUE USING INDEX " + quote_postgres_identifier(index.name),
           .description = fmt::format("the constraint for unique index {} of {}", index.name, model_.name.to_text())});
    }
  }

  void add_table_constraints(const source_table_entry& source_entry) {
    for (const foreign_key& key : source_entry.source.foreign_keys) {
      if (!is_first_occurrence(source_entry, "FOREIGN KEY " + to_lower(join(key.columns, ",")))) continue;
      try_add(
          describe_object(source_entry, format_foreign_key(key.columns, key.parent.to_text(), key.parent_columns, key)),
          [&](const std::string& description) { add_foreign_key(source_entry, key, description); });
    }
    for (const check_constraint& check : source_entry.source.checks) {
      const std::string source_text = fmt::format("CHECK ({})", check.expression);
      if (!check.enforced || !is_first_occurrence(source_entry, source_text)) continue;
      try_add(describe_object(source_entry, source_text),
              [&](const std::string& description) { add_check(source_entry, check, description); });
    }
  }

  [[nodiscard]] std::vector<std::string> quote_target_columns(const source_table_entry& source_entry,
                                                              const std::vector<std::string>& source_columns) const {
    const auto column_names = get_target_column_names(source_entry, context_.task);
    std::vector<std::string> quoted_names;
    for (const std::string& column : source_columns) {
      const auto column_index = source_entry.source.find_column(column);
      if (!column_index || column_names[*column_index].empty())
        throw untranslatable_error(fmt::format("column {}, which the target does not have", column));
      quoted_names.push_back(quote_postgres_identifier(column_names[*column_index]));
    }
    return quoted_names;
  }

  void add_foreign_key(const source_table_entry& child, const foreign_key& key, const std::string& description) {
    const source_table_entry* parent = context_.find_object(key.parent);
    if (parent == nullptr || parent->table == table_id::none)
      throw untranslatable_error(key.parent.to_text() + ", which is not in this target database");
    const target_table& parent_table = tables_.tables.at(parent->table).model;
    if (!parent_table.shard_column.empty()) throw untranslatable_error("a parent table that is not merged from shards");
    require_in_every_shard([&](const source_table& shard) {
      return std::ranges::any_of(shard.foreign_keys, [&](const foreign_key& shard_key) {
        return shard_key.parent == key.parent &&
               std::ranges::equal(shard_key.columns, key.columns, equal_ignoring_case) &&
               shard_key.on_delete == key.on_delete && shard_key.on_update == key.on_update;
      });
    });
    const auto child_columns = quote_target_columns(child, key.columns);
    const auto parent_columns = quote_target_columns(*parent, key.parent_columns);
    const auto qualify = [](char alias, const std::vector<std::string>& columns) {
      return join(columns, ", ", [&](const std::string& name) { return fmt::format("{}.{}", alias, name); });
    };
    add_constraint({.name = context_.task.lower_names ? to_lower(key.name) : key.name,
                    .definition = format_foreign_key(child_columns, parent_table.name.to_sql(), parent_columns, key),
                    .description = description,
                    .orphan_count_query = fmt::format("SELECT count(*) FROM {0} c WHERE num_nulls({1}) = 0 AND NOT "
                                                      "EXISTS (SELECT FROM {2} p WHERE ({1}) = ({3}))",
                                                      model_.name.to_sql(), qualify('c', child_columns),
                                                      parent_table.name.to_sql(), qualify('p', parent_columns)),
                    .ignores_case = std::ranges::any_of(key.columns, [&](const std::string& column) {
                      return child.source.column(column).type.collation.ends_with("_ci");
                    })});
  }

  void add_check(const source_table_entry& source_entry, const check_constraint& check,
                 const std::string& description) {
    require_in_every_shard([&](const source_table& shard) {
      return std::ranges::any_of(shard.checks, [&](const check_constraint& shard_check) {
        return shard_check.enforced && shard_check.expression == check.expression;
      });
    });
    const std::string condition =
        translate_check(parse_expression(check.expression, context_.server),
                        create_column_scope(source_entry, model_, context_.task), context_.server);
    add_constraint({.kind = constraint_kind::check,
                    .name = check.name.empty() ? model_.name.table + "_check" : check.name,
                    .definition = fmt::format("CHECK ({})", condition),
                    .description = description});
  }

  void add_enum_check(const source_column& source, const target_column& column, const std::string& description) {
    std::vector<std::string> literals;
    for (const source_table_entry* source_entry : source_entries_) {
      const auto column_index = source_entry->source.find_column(source.name);
      if (!column_index) continue;
      const column_type& type = source_entry->source.columns[*column_index].type;
      if (type.kind != type_kind::enumeration) throw untranslatable_error(same_definition_requirement);
      for (const std::string& enum_value : type.enum_values) {
        std::string literal = quote_postgres_string(charset().convert(enum_value));
        if (!std::ranges::contains(literals, literal)) literals.push_back(std::move(literal));
      }
    }
    const std::string prefix =
        fmt::format("CHECK ({} IN ({}", quote_postgres_identifier(column.name), join(literals, ", "));
    // Outside strict mode, MySQL stores an empty string for an invalid ENUM value.
    add_constraint({.kind = constraint_kind::check,
                    .name = fmt::format("{}_{}_check", model_.name.table, column.name),
                    .definition = prefix + "))",
                    .description = description,
                    .fallback_definition = prefix + ", ''))"});
  }

  // Calls `build_sql` only for the first shard that has this `source_text`.
  template <class function>
  void add_assignment(const source_table_entry& source_entry, const std::string& source_text, bool is_on_update,
                      const function& build_sql) {
    const auto [position, is_new] = assignment_indexes_.try_emplace(source_text, assignments_.size());
    if (is_new) {
      assignments_.push_back({.is_on_update = is_on_update, .description = describe_object(source_entry, source_text)});
      try_add(assignments_.back().description, [&](const std::string&) { assignments_.back().sql = build_sql(); });
    }
    assignments_[position->second].shards.push_back(get_shard_value(source_entry.source.name, context_.task));
  }

  void add_column_objects(const source_table_entry& source_entry, const source_column& source,
                          const target_column& column) {
    const std::string name = quote_postgres_identifier(column.name);
    if (source.type.kind == type_kind::enumeration && column.type.format == wire_format::text &&
        is_first_occurrence(source_entry, "ENUM " + column.name)) {
      try_add(describe_object(source_entry, "the ENUM values of column " + source.name),
              [&](const std::string& description) { add_enum_check(source, column, description); });
    }
    if (source.on_update_now) {
      const std::string precision = source.type.scale == 0 ? "" : fmt::format("({})", source.type.scale);
      add_assignment(
          source_entry, fmt::format("ON UPDATE CURRENT_TIMESTAMP{} of column {}", precision, source.name), true, [&] {
            if (column.type.format != wire_format::timestamp && column.type.format != wire_format::timestamptz)
              throw untranslatable_error("a timestamp column");
            return fmt::format(
                "IF NEW.{0} IS NOT DISTINCT FROM OLD.{0} THEN NEW.{0} := statement_timestamp()::timestamptz({1}); END "
                "IF;",
                name, source.type.scale);
          });
    }
    if (source.generated.empty()) return;
    add_assignment(source_entry, fmt::format("column {} AS ({})", source.name, source.generated), false, [&] {
      return fmt::format("NEW.{} := {};", name,
                         translate_assignment(parse_expression(source.generated, context_.server),
                                              create_column_scope(source_entry, model_, context_.task, "NEW."),
                                              context_.server, source.type, column.type));
    });
  }

  // Restricts an assignment that only some shards define to their rows.
  [[nodiscard]] std::string format_assignment(const trigger_assignment& assignment) const {
    if (assignment.shards.size() == source_entries_.size()) return assignment.sql;
    if (model_.shard_column.empty())
      throw untranslatable_error(std::string(same_definition_requirement) + ", or a shard column");
    return fmt::format("IF NEW.{} IN ({}) THEN {} END IF;", quote_postgres_identifier(model_.shard_column),
                       join(assignment.shards, ", ", quote_postgres_string), assignment.sql);
  }

  void add_trigger() {
    std::string on_update_block;
    std::string generated_block;
    for (const trigger_assignment& assignment : assignments_) {
      if (assignment.sql.empty()) continue;
      try_add(assignment.description, [&](const std::string&) {
        const std::string line = "  " + format_assignment(assignment) + '\n';
        (assignment.is_on_update ? on_update_block : generated_block) += assignment.is_on_update ? "  " + line : line;
      });
    }
    if (on_update_block.empty() && generated_block.empty()) return;
    if (!on_update_block.empty())
      on_update_block = "  IF TG_OP = 'UPDATE' AND NEW *<> OLD THEN\n" + on_update_block + "  END IF;\n";
    const std::string function = get_trigger_function_name(model_.name).to_sql();
    result_.trigger_statements = {
        fmt::format("CREATE OR REPLACE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql AS {}", function,
                    quote_postgres_string("\nBEGIN\n" + on_update_block + generated_block + "  RETURN NEW;\nEND")),
        fmt::format("DROP TRIGGER IF EXISTS computed_columns ON {}", model_.name.to_sql()),
        fmt::format("CREATE TRIGGER computed_columns BEFORE {}UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION {}()",
                    generated_block.empty() ? "" : "INSERT OR ", model_.name.to_sql(), function),
    };
  }

  const target_table& model_;
  std::span<const source_table_entry* const> source_entries_;
  const catalog& tables_;
  const mapping_context& context_;
  std::map<std::string, const source_table_entry*> first_shards_;
  std::vector<trigger_assignment> assignments_;
  std::map<std::string, std::size_t> assignment_indexes_;  // by source text
  post_data_objects result_;
};

}  // namespace

std::string advance_sequence(const target_name& table, const std::string& column, std::uint64_t next_value,
                             bool is_shared, bool is_final) {
  // A default that names its sequence as text has no entry in pg_depend, so the names are read from the expression.
  // `is_called` marks a final or used value. An unchanged value is not set again, since that would race with nextval().
  constexpr std::string_view block = R"sql(
DECLARE s pg_sequence; old_value numeric; was_called boolean; used numeric; required numeric; new_value numeric;
  new_called boolean;
BEGIN
  FOR s IN SELECT * FROM pg_sequence WHERE seqincrement > 0 AND seqrelid IN (
    SELECT pg_get_serial_sequence({table_text}, {column_text})::regclass::oid UNION ALL
    SELECT coalesce(to_regclass(name), to_regclass({schema_text} || '.' || name))::oid
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
      regexp_matches(coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)),
                     $re$nextval\(+'((?:[^']|'')+)'::$re$, 'g') m,
      replace(m[1], '''''', '''') name
    WHERE attrelid = {table_text}::regclass AND attname = {column_text})
  LOOP
    required := greatest(floor((SELECT max(r.{column}) FROM {table} r)::numeric), {next_value}::numeric - 1, 0);
    EXECUTE format('SELECT last_value, is_called FROM %s', s.seqrelid::regclass) INTO old_value, was_called;
    used := old_value - (NOT was_called)::int;
    CONTINUE WHEN (was_called OR {is_shared}) AND required <= used;
    new_called := (was_called OR {is_shared} OR {is_final}) AND required >= s.seqmin;
    new_value := least(greatest(required + (NOT new_called)::int, s.seqmin), s.seqmax);
    CONTINUE WHEN (new_value, new_called) = (old_value, was_called);
    PERFORM setval(s.seqrelid, new_value::bigint, new_called);
  END LOOP;
END)sql";
  return "DO " +
         quote_postgres_string(fmt::format(
             block, fmt::arg("table", table.to_sql()), fmt::arg("column", quote_postgres_identifier(column)),
             fmt::arg("table_text", quote_postgres_string(table.to_sql())),
             fmt::arg("column_text", quote_postgres_string(column)),
             fmt::arg("schema_text", quote_postgres_string(quote_postgres_identifier(table.schema))),
             fmt::arg("next_value", next_value), fmt::arg("is_shared", is_shared), fmt::arg("is_final", is_final)));
}

std::string create_owned_sequence(const target_name& table, const std::string& column, const std::string& sequence) {
  const std::string sequence_sql = target_name{table.schema, sequence}.to_sql();
  return "DO " + quote_postgres_string(fmt::format(
                     "BEGIN IF pg_get_serial_sequence({0}, {1}) IS NULL THEN CREATE SEQUENCE {2} OWNED BY {3}.{4}; "
                     "ALTER TABLE {3} ALTER {4} SET DEFAULT nextval({5}); END IF; END",
                     quote_postgres_string(table.to_sql()), quote_postgres_string(column), sequence_sql, table.to_sql(),
                     quote_postgres_identifier(column), quote_postgres_string(sequence_sql)));
}

post_data_objects build_post_data_objects(const target_table_entry& table,
                                          std::span<const source_table_entry* const> source_entries,
                                          const catalog& tables, const mapping_context& context) {
  return post_data_builder(table, source_entries, tables, context).build();
}

target_name get_trigger_function_name(const target_name& table) {
  return {table.schema, truncate_identifier("_penstock_" + table.table + "_computed_columns")};
}

}  // namespace penstock
