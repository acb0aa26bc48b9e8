format: 1
hosts:
  gateway:
    title: Our gateway
    extends: office
    strict: true
    rules:
      - check: tool-count
        max: 4
        effect: refused
        sees: it answers HTTP 413
        evidence: reports
        source: https://example.com/gateway
        date: 2026-08
        conflict: Offer fewer tools.
