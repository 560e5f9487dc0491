// Asking for a token, and only for one that can help.

import { get, saveToken } from "./api.js";
import { ask, field, input } from "./dialog.js";

const prompt = (title, text, mustWrite) =>
  ask({
    title,
    text: `${text} It is kept in this tab only.`,
    fields: field("Token", input("token", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" })),
    confirm: "Use token",
    submit: async ({ token }) => {
      const { can_write } = await get("status", {}, { token }).catch((error) => {
        throw error.status === 401 ? new Error("The API does not know this token.") : error;
      });
      if (mustWrite && !can_write) throw new Error("This is the read token. Changes need the write token.");
      saveToken(token);
    },
  });

export const askForToken = () =>
  prompt("Token", "The read token shows the page. The write token also reviews and silences alerts.", false);

export const askForWriteToken = () => prompt("Write token", "This change needs the write token.", true);
