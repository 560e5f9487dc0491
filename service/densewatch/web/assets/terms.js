// The API's terms in an operator's words.

import { words } from "./format.js";

export const SEVERITIES = ["critical", "warning", "info"];

const RULES = {
  scan: "Scan",
  flood: "Flood",
  guessing: "Password guessing",
  beacon: "Beacon",
  long_connection: "Long connection",
  exfiltration: "Exfiltration",
  tunnel: "Tunnel",
  lateral: "Lateral movement",
  new_behaviour: "New behaviour",
  silence: "Gone silent",
  new_traffic: "New traffic",
  outliers: "Outliers",
};
const VECTOR_RULES = { new_traffic: "New cluster", outliers: "Outliers" };

export const rulesOf = (holdsFlows) => (holdsFlows ? RULES : VECTOR_RULES);
export const ruleName = (rule, holdsFlows = true) => rulesOf(holdsFlows)[rule] ?? words(rule);

export const VERDICTS = {
  acknowledged: {
    verb: "Acknowledge",
    action: "Acknowledge",
    done: "acknowledged",
    effect: "Records that someone has looked. The workers learn nothing from it.",
  },
  accepted: {
    verb: "Accept",
    action: "Accept as normal",
    done: "accepted",
    tone: "good",
    effect:
      "The workers stop alerting on this behaviour until you undo it. To hide it for a while, silence it instead.",
  },
  confirmed: {
    verb: "Confirm",
    action: "Confirm as hostile",
    done: "hostile",
    tone: "critical",
    effect: "The workers never learn this behaviour as normal, until you undo it.",
  },
};
