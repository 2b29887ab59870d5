/** A choice of slice: which one is proposed, what it means for this server, and how it is sent. */

import type { CourseOffer, Dial, Offer, ProfileOffer, UserOptions } from './api';
import type { Context } from './context';

type Option = Dial['option'];

export interface Choice {
  course: CourseOffer;
  profile: ProfileOffer;
  amounts: Partial<Record<Option, number>>;
  priority: boolean;
  /** For the line: move onto the slice when the turn comes, without being asked. */
  startWhenReady: boolean;
  /** The service has said that this size is not free, though the offer says that another is. */
  noneFree: boolean;
}

export const isOpen = (profile: ProfileOffer) => !profile.refusal || profile.can_wait;
export const mustWait = ({ profile, noneFree }: Choice) => profile.can_wait || noneFree;
export const adjustable = ({ dials, compute_follows_vram }: ProfileOffer) =>
  dials.filter(
    dial => dial.low < dial.high && !(compute_follows_vram && dial.option === 'compute')
  );

/** Each course once with the user's own credits, and again with their team's if they have one. */
export const payers = ({ courses, teams = [] }: Offer) => [...courses, ...teams];
export const payerKey = ({ course, team }: CourseOffer) => `${course} ${!!team}`;

/** With the sizes that the user has, or last chose for this profile. */
export function choiceOf(course: CourseOffer, profile: ProfileOffer): Choice {
  const amounts = Object.fromEntries(
    adjustable(profile).map(dial => [dial.option, dial.last ?? dial.default])
  );
  return { course, profile, amounts, priority: false, startWhenReady: false, noneFree: false };
}

/** Another size may be free. */
export function resized(choice: Choice, option: Option, amount: number): Choice {
  const priority = choice.priority && choice.profile.can_wait;
  return { ...choice, amounts: { ...choice.amounts, [option]: amount }, priority, noneFree: false };
}

/** The same choice in a newer offer, unless that no longer has it. */
export function renewed(choice: Choice, offer: Offer): Choice | null {
  const course = payers(offer).find(each => payerKey(each) === payerKey(choice.course));
  const profile = course?.profiles.find(each => each.profile === choice.profile.profile);
  return course && profile && isOpen(profile) ? { ...choice, course, profile } : null;
}

/**
 * What the user waits for, else their own size, else their last slice, else the first that is on
 * offer. Only the line's may have another payer, so that nobody changes payer by accident.
 */
export function firstChoice({ model }: Context, offer: Offer): Choice | null {
  const { lease } = model;
  const open = payers(offer).flatMap(course =>
    course.profiles.filter(isOpen).map(profile => choiceOf(course, profile))
  );
  const { line, last_run: last } = offer;
  const own = open.filter(
    ({ course }) =>
      (!lease?.course || course.course === lease.course) && !course.team === !lease?.team
  );
  const slices = own.filter(
    ({ profile }) => !profile.included && profile.profile !== lease?.profile
  );
  return (
    open.find(choice => isFor(choice, line && { ...line, team: line.options.team_pays })) ??
    own.find(choice => isFor(choice, lease) && choice.profile.has_slice && isAdjustable(choice)) ??
    slices.find(choice => isFor(choice, last)) ??
    slices[0] ??
    null
  );
}

export function amountOf({ profile, amounts }: Choice, dial: Dial): number {
  if (dial.option === 'compute' && profile.compute_follows_vram && amounts.vram) {
    return profile.card_mib ? (100 * amounts.vram) / profile.card_mib : dial.default;
  }
  return amounts[dial.option] ?? dial.default;
}

export function isCurrent({ model }: Context, choice: Choice): boolean {
  const sameSizes = adjustable(choice.profile).every(dial => amountOf(choice, dial) === dial.last);
  return isFor(choice, model.lease) && sameSizes && choice.priority === model.lease?.priority;
}

/** A guess, for what the dialog promises. The service decides. */
export function changesInPlace({ model }: Context, { course, profile }: Choice): boolean {
  const samePayer = course.course === model.lease?.course && !course.team === !model.lease.team;
  return profile.on_demand && profile.pool === model.onDemand?.pool && samePayer;
}

export function optionsOf(choice: Choice): UserOptions {
  const { course, profile, priority } = choice;
  const options: UserOptions = { profile: profile.profile };
  if (course.course) {
    options.course = course.course;
  }
  if (course.team) {
    options.team_pays = true;
  }
  if (priority) {
    options.priority = true;
  }
  for (const dial of adjustable(profile)) {
    const amount = amountOf(choice, dial);
    const isSize = dial.option === 'vram' || dial.option === 'ram';
    options[dial.option] = isSize ? `${Math.round(amount)}MiB` : amount;
  }
  return options;
}

const isAdjustable = ({ profile }: Choice) => adjustable(profile).length > 0;

function isFor(
  choice: Choice,
  other?: { course: string | null; profile: string; team?: unknown } | null
): boolean {
  const { course, profile } = choice;
  return (
    course.course === other?.course &&
    !course.team === !other.team &&
    profile.profile === other.profile
  );
}
