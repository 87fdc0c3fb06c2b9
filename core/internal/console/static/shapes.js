// @ts-check
// The admin API's shapes for messages, as internal/adminapi defines them. This file holds only types.

/**
 * @typedef {{name: string, value: string}} Header
 * @typedef {{at: string, status: number, error: string}} Attempt
 * @typedef {{store: string, processor: string, at?: string, attempts: number, status: number, error: string, reply: string}} Failure
 */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} [storedAt]
 * @property {string} method
 * @property {string} to
 * @property {Header[]} headers
 * @property {{scope: string, name: string, type: string, value: string}[]} properties
 * @property {number} bodySize
 * @property {string} [key]
 * @property {string} [preview]
 * @property {string} [correctedAt]
 * @property {string} [lastReply]
 * @property {Attempt[]} attempts
 * @property {string} [nextAttempt]
 * @property {Failure|null} failure
 */

/**
 * @typedef {{messages: Message[], next: string, scanned: number, partial?: string}} MessagePage
 * @typedef {{status: number, error: string, count: number, cause: string, first?: string, last?: string}} FailureGroup
 * @typedef {{at: string, kind: string, store: string, processor: string, attempt: number, status: number, error: string}} TrackedEvent
 * @typedef {{id: string, key: string, state: string, store?: string, events: TrackedEvent[]}} Tracked
 * @typedef {{messages: Tracked[], since?: string, partial?: string}} Tracking
 * @typedef {{bodyBase64?: string, headers?: Record<string, string>, force?: boolean}} Correction
 */

/**
 * @typedef {object} Progress
 * @property {number} done
 * @property {number} total
 * @property {number} skipped
 * @property {string[]} [reasons]
 * @property {number} [gone]
 * @property {string[]} [mayHaveArrived]
 * @property {number} [scanned]
 * @property {string} [partial]
 * @property {string} [set]
 * @property {string[]} [sample]
 * @property {boolean} [finished]
 * @property {string} [error]
 */

export {};
