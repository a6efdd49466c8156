// Temporal's runs, and the timeline of one.

/** @import { Cell, Database, Row } from './api.js' */
import { named } from './api.js';
import { browser } from './browser.js';
import { el, facts, href, later, notice } from './dom.js';
import { columnOf, hasKey } from './sql.js';
import { grouped, printable, short, whole } from './values.js';

const LISTED = ['workflow_id', 'workflow_type', 'status', 'start_time', 'run_id', 'duration_seconds', 'namespace'];
const OPERATION = 'status, coalesce(scheduled_time, start_time) as opened, close_time, close_event_id, failure_message';
/** Each table of steps: what one is called, and how its columns give its name and its course. */
const STEPS = {
  temporal_activities: ['Activity', `activity_type as name, ${OPERATION}, attempt`],
  temporal_timers: ['Timer', 'timer_id as name, status, start_time as opened, close_time, close_event_id, timeout_seconds'],
  temporal_child_workflows: ['Child', `workflow_type as name, ${OPERATION}, child_namespace, child_workflow_id, child_run_id`],
  temporal_signals: ['Signal', 'signal_name as name, event_time as close_time'],
  temporal_updates: ['Update', `update_name as name, ${OPERATION}`],
  temporal_nexus_operations: ['Nexus', `operation as name, ${OPERATION}`],
};

/** @param {Cell | undefined} status */
function tone(status) {
  const text = status?.text ?? 'COMPLETED';
  return /COMPLETED|FIRED|CONTINUED/.test(text) ? 'good' : /FAILED|TIMED_OUT|TERMINATED|REJECTED/.test(text) ? 'bad' : 'wary';
}

const badge = (/** @type {Cell | undefined} */ status) => el('span', { class: `value ${tone(status)}` }, printable(status?.text ?? ''));
const instant = (/** @type {Cell | undefined} */ time) => Date.parse(time?.text ?? '');
const optional = (/** @type {Cell | undefined} */ cell) => (cell?.text ? whole(cell) : null);

/** Temporal does not record when a local activity began. @param {number} milliseconds */
const duration = (milliseconds) => (Number.isNaN(milliseconds) ? '' : milliseconds < 1000 ? `${milliseconds} ms` : `${milliseconds / 1000} s`);

/** @param {(Cell | undefined)[]} ids A namespace, a workflow id and a run id. */
function runLink(...ids) {
  return ids.every(Boolean) && el('a', { href: href('run', { key: ids.map((id) => id?.text ?? '') }) }, short(ids[1] ?? null), ' ', short(ids[2] ?? null));
}

/** @param {Database} db @param {URLSearchParams} params */
export async function workflowsPage(db, params) {
  const table = db.table('temporal_workflows');
  return [
    el('h1', {}, 'Workflows'),
    await browser(db, params, table, {
      columns: LISTED.map((name) => columnOf(table, name)),
      sort: '-start_time',
      linkTo: (key) => href('run', { key }),
      cell: (row, { name }) => (name === 'status' ? badge(row.status) : short(row[name], 28)),
    }),
  ];
}

/** @param {Database} db @param {URLSearchParams} params */
export async function runPage(db, params) {
  const key = params.getAll('key');
  const isRun = hasKey(db, db.table('temporal_workflows'), key);
  const [run] = await db.rows(`select *, (select max(event_time) from temporal_events where ${isRun}) as last_time,
    (select max(message) from temporal_failures where ${isRun} and is_root_cause and event_type = 'WORKFLOW_EXECUTION_FAILED') as cause
    from temporal_workflows where ${isRun}`);
  if (!run) return [el('h1', {}, printable(key[1])), notice('This run is not indexed.')];

  const answers = await Promise.all(Object.entries(STEPS).map(([table, [kind, columns]]) =>
    db.answer(`select '${kind}' as kind, event_id, ${columns} from ${table} where ${isRun} order by event_id`)));
  const steps = answers.flatMap(named).sort((a, b) => Number(a.event_id?.text) - Number(b.event_id?.text));
  const span = [instant(run.start_time), instant(run.last_time)];
  const rows = (/** @type {string} */ name, /** @type {string} */ text) =>
    el('a', { class: 'button', href: href('table', { name, filter: ['namespace', 'workflow_id', 'run_id'].map((id, at) => `${id} = ${key[at]}`) }) }, text);
  return [
    el('h1', {}, printable(key[1])),
    facts([
      ['Status', badge(run.status)],
      ['Type', optional(run.workflow_type)],
      ['Failure', optional(run.failure_message ?? run.termination_reason)],
      ['Root cause', run.cause?.text !== run.failure_message?.text && optional(run.cause)],
      ['Started', optional(run.start_time)],
      ['Took', run.close_time && duration(instant(run.close_time) - span[0])],
      ['Run', whole({ kind: 'text', text: `${key[2]} in ${key[0]}` })],
      ['Parent', runLink(run.parent_namespace ?? run.namespace, run.parent_workflow_id, run.parent_run_id)],
      [`Reset at event ${run.reset_event_id?.text} of`, runLink(run.namespace, run.workflow_id, run.reset_from_run_id)],
      ['Previous run', runLink(run.namespace, run.workflow_id, run.previous_run_id)],
      ['Next run', runLink(run.namespace, run.workflow_id, run.next_run_id)],
    ]),
    el('h2', {}, 'Timeline', el('span', { class: 'quiet' }, ` · ${duration(span[1] - span[0])} from the first event to the last`)),
    answers.some(({ isCut }) => isCut) && notice('This run has more steps than are shown. Its tables have them all.', 'wary'),
    steps.length ? el('div', { class: 'steps' }, steps.map((row) => step(db, isRun, run, row, span))) : notice('This run has no activities, timers, children, signals or updates.'),
    el('h2', {}, 'Input and result'),
    later(payloads(db, isRun, [{ kind: 'number', text: '1' }, run.close_time && run.event_count])),
    el('div', { class: 'bar' }, rows('temporal_events', 'All events'), rows('temporal_payloads', 'All payloads')),
  ];
}

/** @param {Database} db @param {string} isRun @param {Row} run @param {Row} row @param {number[]} span */
function step(db, isRun, run, row, [start, end]) {
  const percent = (/** @type {number} */ time) => Math.min(99.5, Math.max(0, (100 * (time - start)) / (end - start || 1))) || 0;
  const [opened, closed] = [instant(row.opened), instant(row.close_time)];
  const bar = el('span', { class: tone(row.status) });
  const [left, right] = [percent(row.opened ? opened : closed), percent(row.close_time ? closed : end)];
  bar.style.left = `${left}%`;
  bar.style.width = `${right - left}%`;
  const attempt = Number(row.attempt?.text) > 1 && el('span', { class: 'wary' }, ` attempt ${row.attempt?.text}`);
  const summary = el('summary', {},
    el('span', { class: 'quiet' }, row.kind?.text), el('span', {}, short(row.name), attempt), badge(row.status), el('span', { class: 'track' }, bar), el('span', { class: 'quiet' }, row.close_time ? duration(closed - opened) : 'open'));
  const details = el('details', {}, summary);
  const fill = () => details.append(el('div', {},
    facts([
      ['Began', optional(row.opened)],
      [row.opened ? 'Ended' : 'At', optional(row.close_time)],
      ['Attempt', optional(row.attempt)],
      ['Set for, in seconds', optional(row.timeout_seconds)],
      ['Failure', optional(row.failure_message)],
      ['Run', runLink(row.child_namespace?.text ? row.child_namespace : run.namespace, row.child_workflow_id, row.child_run_id)],
    ]),
    later(payloads(db, isRun, [row.event_id, row.close_event_id]))));
  details.addEventListener('toggle', fill, { once: true });
  return details;
}

/** @param {Database} db @param {string} isRun @param {(Cell | undefined)[]} events */
async function payloads(db, isRun, events) {
  const ids = events.flatMap((id) => (id ? [BigInt(id.text)] : []));
  const answer = await db.answer(`select * from temporal_payloads where ${isRun} and event_id in (${ids}) order by event_id, path`);
  const shown = (/** @type {Row} */ payload) => el('div', { class: 'payload' },
    el('div', {},
      el('div', { class: 'quiet' }, `Event ${payload.event_id?.text}, `, short(payload.path)),
      payload.error ? el('div', { class: 'bad' }, printable(payload.error.text)) : payload.value ? whole(payload.value) : el('div', { class: 'null' }, 'No value is stored.')),
    facts([
      ['Layers', payload.layers && whole({ kind: 'text', text: JSON.parse(payload.layers.text).join('\n') || 'none' })],
      ['Key', optional(payload.key_id) ?? el('span', { class: 'quiet' }, 'none')],
      ['Size', payload.size && `${grouped(payload.size.text)} B`],
      ['Exact', payload.is_exact?.text === 'false' && el('span', { class: 'wary' }, 'large numbers may have lost digits')],
    ]));
  if (!answer.rows.length) return el('p', { class: 'quiet' }, 'No payloads.');
  return [named(answer).map(shown), answer.isCut && notice('There are more payloads than are shown.', 'wary')];
}
