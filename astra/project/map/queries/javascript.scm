(class_declaration name: (_) @name)
(function_declaration name: (_) @name)
(generator_function_declaration name: (_) @name)
(method_definition name: (property_identifier) @name)
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)])
(assignment_expression left: (member_expression property: (_) @name) right: [(arrow_function) (function_expression)])
(import_statement source: (string (string_fragment) @import))
(export_statement source: (string (string_fragment) @import))
(call_expression
  function: [(identifier) (import)] @loader
  arguments: (arguments . (string (string_fragment) @import))
  (#any-of? @loader "require" "import"))
