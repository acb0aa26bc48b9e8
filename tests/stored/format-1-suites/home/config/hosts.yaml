format: 1
hosts:
  office:
    rules:
      - {check: tool-count, max: 40, effect: refused}
      - {check: result-size, max: 150, of: characters, effect: altered}
