values:
  title: "Shopping {{$unique}}"
tools:
  add_note: {priority: high}
deny: [clear_*, "*_export", summarize_note]
