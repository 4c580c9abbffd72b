// What each failure reason means, what to do about it, and its colour in every plot.

/** @type {Record<Api<"FailureReason">, { name: string, tone: string, advice: string }>} */
export const REASONS = {
  SUSPECTED_DUPLICATE: {
    name: "Suspected duplicate",
    tone: "amber",
    advice:
      "This looks like a booked movement, reported at another time or under another id. If it is one movement, pick the report with the right time, or correct the id. If there were two, book them separately. If a zone, a posting lag or the catalog is wrong, put it right and repair.",
  },
  DUP_PAYLOAD_DIVERGENT: {
    name: "Divergent duplicate",
    tone: "violet",
    advice: "Two accounts of one event differ. Pick the one that is right, or discard the one that is held.",
  },
  TRUST_TIE_UNRESOLVED: {
    name: "Trust tie",
    tone: "rose",
    advice: "Equally trusted nodes disagree, so only what they agree on is booked. Pick the one that is right.",
  },
  LATE_REVERSION: {
    name: "Late reversion",
    tone: "blue",
    advice:
      "It lies before the watermark or in a closed period. If it tells of a movement that is booked already, pick a winner. Book it separately only if it is a further movement. For a closed day, book only the difference in the open period. Discard it if it is stale.",
  },
  DAY_SKEW_EXCEEDED: {
    name: "Day skew",
    tone: "teal",
    advice:
      "The dispatch and receipt days cannot both be right. Correct the wrong stamp, or book it separately if both are right.",
  },
  AMBIGUOUS_LOCAL_TIME: {
    name: "Ambiguous local time",
    tone: "green",
    advice:
      "The clock showed this time twice. Another node's report usually settles it. Otherwise correct it, and choose one of its two instants.",
  },
  NONEXISTENT_LOCAL_TIME: {
    name: "Nonexistent local time",
    tone: "orange",
    advice: "Clocks skipped this time. Correct the stamp, or give the source the zone that its clock keeps and repair.",
  },
  UNKNOWN_TIMEZONE: {
    name: "Unknown time zone",
    tone: "cyan",
    advice: "The stamp has no usable zone. Give the source a zone in the policy and repair, or correct this record's.",
  },
  OFFSET_ZONE_MISMATCH: {
    name: "Offset and zone differ",
    tone: "pink",
    advice: "The stamp's offset contradicts the record's own zone. Correct whichever is wrong.",
  },
  UNPARSEABLE_TIMESTAMP: {
    name: "Unreadable stamp",
    tone: "indigo",
    advice: "Set the source's date_order or timestamp_format in the policy and repair, or correct this stamp.",
  },
  FUTURE_TIMESTAMP: {
    name: "Future stamp",
    tone: "lime",
    advice:
      "It is stamped more than an hour after it arrived. Check the source's clock and zone, or correct the stamp.",
  },
  MISSING_SOURCE_NODE: {
    name: "Unknown source",
    tone: "brown",
    advice: "The policy does not know this source. Add it and repair, or correct the name.",
  },
  UNKNOWN_ENTITY: {
    name: "Unknown entity",
    tone: "sand",
    advice: "The policy does not know the receiving entity. Add it and repair, or correct the name.",
  },
  INVALID_RECORD: {
    name: "Invalid record",
    tone: "slate",
    advice: "A field is missing or malformed. Correct it, have the sender send the record again, or discard it.",
  },
};

export const REASON_CODES = /** @type {Api<"FailureReason">[]} */ (Object.keys(REASONS));
