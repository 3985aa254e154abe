// @ts-check
// What makes a message a question.

const MAX_CHOICES = 10;

/** A question's suggested answers, which may be none. Undefined for any other entry. */
export function choicesOf({ kind, to, data }) {
  const choices = data?.question?.choices;
  const isList = Array.isArray(choices) && choices.every((choice) => typeof choice === "string");
  const isDirected = to?.startsWith("@");
  return kind === "message" && isDirected && isList ? choices.filter(Boolean).slice(0, MAX_CHOICES) : undefined;
}
