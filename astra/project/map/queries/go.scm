(function_declaration name: (_) @name)
(method_declaration name: (_) @name)
(type_spec name: (_) @name)
(import_spec path: (interpreted_string_literal (interpreted_string_literal_content) @import))
