BEGIN TRANSACTION;
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	card_id TEXT, 
	course_id TEXT, 
	message TEXT NOT NULL, 
	lease_ids JSON NOT NULL, 
	raised_at BIGINT NOT NULL, 
	cleared_at BIGINT, 
	to_announce TEXT, 
	CONSTRAINT pk_alerts PRIMARY KEY (id)
);
INSERT INTO "alerts" VALUES(1,'outside','ed16ddfd5127','ed16ddfd5127',NULL,'64 MiB of the card ed16ddfd5127 is held outside any slice, by an unknown process. That much less of it can be leased.','[]',1757507400,NULL,'raising');
CREATE TABLE cards (
	id TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	state TEXT NOT NULL, 
	uuid TEXT, 
	model TEXT, 
	vram_mib BIGINT, 
	simulated BOOLEAN NOT NULL, 
	context_mib BIGINT, 
	compute_units BIGINT, 
	compute_unit_step BIGINT, 
	outside_mib BIGINT NOT NULL, 
	agent_address TEXT, 
	details JSON NOT NULL, 
	waiting_for TEXT, 
	error TEXT, 
	noisy BOOLEAN NOT NULL, 
	cordoned BOOLEAN NOT NULL, 
	never_came BOOLEAN NOT NULL, 
	group_id TEXT, 
	traded_in BOOLEAN DEFAULT 0 NOT NULL, 
	requested_at BIGINT NOT NULL, 
	came_at BIGINT, 
	empty_since BIGINT, 
	gone_at BIGINT, 
	CONSTRAINT pk_cards PRIMARY KEY (id)
);
INSERT INTO "cards" VALUES('ed16ddfd5127','t4','ready','GPU-0','Tesla T4',16896,0,NULL,NULL,1,64,'agent','{}',NULL,NULL,0,0,0,NULL,0,1757494800,1757494800,NULL,NULL);
CREATE TABLE changes (
	id INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	source TEXT NOT NULL, 
	by_id BIGINT, 
	by_service TEXT, 
	action TEXT NOT NULL, 
	course_id TEXT, 
	person_id BIGINT, 
	subject TEXT, 
	"before" JSON, 
	"after" JSON, 
	CONSTRAINT pk_changes PRIMARY KEY (id), 
	CONSTRAINT fk_changes_by_id FOREIGN KEY(by_id) REFERENCES people (id), 
	CONSTRAINT fk_changes_person_id FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "changes" VALUES(1,1757494800,'settings',NULL,NULL,'fund.created',NULL,NULL,'fund cs',NULL,'{"amount": 100.0}');
INSERT INTO "changes" VALUES(2,1757494800,'settings',NULL,NULL,'course.created','dl101',NULL,NULL,NULL,NULL);
INSERT INTO "changes" VALUES(3,1757494800,'settings',NULL,NULL,'course.edited','dl101',NULL,NULL,'{"name": null, "quota": [], "budget": null, "fund": null}','{"name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 1.2, "until": "2025-09-14", "reset": true}, {"amount": 1.2, "until": "2025-09-21", "reset": true}, {"amount": 1.2, "until": "2025-09-28", "reset": true}], "budget": 50.0, "fund": "cs"}');
INSERT INTO "changes" VALUES(4,1757494800,'settings',NULL,NULL,'member.enrolled','dl101',1,NULL,NULL,'{"role": "student", "sections": []}');
INSERT INTO "changes" VALUES(5,1757494800,'settings',NULL,NULL,'member.enrolled','dl101',2,NULL,NULL,'{"role": "student", "sections": []}');
INSERT INTO "changes" VALUES(6,1757494800,'settings',NULL,NULL,'member.enrolled','dl101',3,NULL,NULL,'{"role": "student", "sections": []}');
INSERT INTO "changes" VALUES(7,1757494800,'settings',NULL,NULL,'member.enrolled','dl101',4,NULL,NULL,'{"role": "instructor", "sections": []}');
CREATE TABLE courses (
	id TEXT NOT NULL, 
	terms_json TEXT NOT NULL, 
	seed JSON, 
	fund_id TEXT, 
	self_enrolling BOOLEAN NOT NULL, 
	spent BIGINT NOT NULL, 
	booked BIGINT NOT NULL, 
	budget_until BIGINT, 
	due_at BIGINT, 
	archived_at BIGINT, 
	CONSTRAINT pk_courses PRIMARY KEY (id), 
	CONSTRAINT fk_courses_fund_id FOREIGN KEY(fund_id) REFERENCES funds (id)
);
INSERT INTO "courses" VALUES('dl101','{"budget": 50.0, "department": "Physics", "fund": "cs", "name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 1.2, "reset": true, "until": "2025-09-14"}, {"amount": 1.2, "reset": true, "until": "2025-09-21"}, {"amount": 1.2, "reset": true, "until": "2025-09-28"}]}','{"name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 1.2, "until": "2025-09-14", "reset": true}, {"amount": 1.2, "until": "2025-09-21", "reset": true}, {"amount": 1.2, "until": "2025-09-28", "reset": true}], "budget": 50.0, "fund": "cs", "instructors": ["instructor"], "students": ["student1", "student2", "student3"]}','cs',0,760000,240000,1757727900,1757727900,NULL);
INSERT INTO "courses" VALUES('seminar','{"quota": [{"amount": 2.0, "reset": true, "until": "2025-09-14"}, {"amount": 2.0, "reset": true, "until": "2025-09-21"}, {"amount": 2.0, "reset": true, "until": "2025-09-28"}]}',NULL,NULL,0,0,0,NULL,NULL,NULL);
CREATE TABLE deadlines (
	id INTEGER NOT NULL, 
	server_id TEXT, 
	lease_id TEXT, 
	at BIGINT NOT NULL, 
	cause TEXT NOT NULL, 
	detail TEXT, 
	CONSTRAINT pk_deadlines PRIMARY KEY (id), 
	CONSTRAINT fk_deadlines_server_id FOREIGN KEY(server_id) REFERENCES servers (id), 
	CONSTRAINT fk_deadlines_lease_id FOREIGN KEY(lease_id) REFERENCES leases (id)
);
INSERT INTO "deadlines" VALUES(1,NULL,'716a0892290e454483e50c87f82fb845',1757509200,'lab_end',NULL);
CREATE TABLE deliveries (
	id INTEGER NOT NULL, 
	receiver TEXT NOT NULL, 
	event TEXT NOT NULL, 
	alert_id INTEGER, 
	queued_at BIGINT NOT NULL, 
	due_at BIGINT, 
	tries BIGINT NOT NULL, 
	tried_at BIGINT, 
	problem TEXT, 
	CONSTRAINT pk_deliveries PRIMARY KEY (id), 
	CONSTRAINT fk_deliveries_alert_id FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE
);
INSERT INTO "deliveries" VALUES(1,'webhook:1','test',NULL,1757507460,1757507460,0,NULL,NULL);
CREATE TABLE done_requests (
	digest TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	CONSTRAINT pk_done_requests PRIMARY KEY (digest)
);
INSERT INTO "done_requests" VALUES('0000000000000000000000000000000000000000000000000000000000000000',1757507460);
CREATE TABLE entries (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	person_id BIGINT, 
	kind TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	payer TEXT, 
	grant_id BIGINT, 
	team_id BIGINT, 
	lease_id TEXT, 
	seat_id BIGINT, 
	corrects_id BIGINT, 
	start_at BIGINT, 
	end_at BIGINT, 
	counts_at BIGINT NOT NULL, 
	written_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	"by" TEXT, 
	why TEXT, 
	"key" TEXT, 
	CONSTRAINT pk_entries PRIMARY KEY (id), 
	CONSTRAINT fk_entries_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT fk_entries_person_id FOREIGN KEY(person_id) REFERENCES people (id), 
	CONSTRAINT uq_entries_key UNIQUE ("key")
);
INSERT INTO "entries" VALUES(1,'dl101',1,'charge',120000,'user',NULL,NULL,'ea2db95385b9438292e254ba478442e7',NULL,NULL,1757494800,1757498400,1757498399,1757498400,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(2,'dl101',1,'charge',240000,'user',NULL,NULL,'518ccbeb9c2a4bd2aa21ebd4297376d8',NULL,NULL,1757498400,1757505600,1757505599,1757505600,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(3,'dl101',1,'refund',-120000,'user',NULL,NULL,'ea2db95385b9438292e254ba478442e7',NULL,1,1757494800,1757498400,1757498399,1757505600,NULL,'instructor','An outage',NULL);
INSERT INTO "entries" VALUES(4,'dl101',1,'grant',500000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757505600,1757505600,NULL,'instructor','A project',NULL);
INSERT INTO "entries" VALUES(5,'dl101',2,'seat',120000,'user',NULL,NULL,NULL,2,NULL,1757505600,1757509200,1757505600,1757507400,NULL,NULL,'Réseaux 深層 lab',NULL);
INSERT INTO "entries" VALUES(6,'dl101',4,'charge',400000,'user',NULL,NULL,'477e80649d584d7e940bb07fbe75f0c9',NULL,NULL,1757505600,1757507400,1757507399,1757507400,NULL,NULL,NULL,NULL);
CREATE TABLE fracspawner_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fracspawner_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fracspawner_version" VALUES('0005');
CREATE TABLE funds (
	id TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	seed BIGINT, 
	spent BIGINT NOT NULL, 
	runs_out_at BIGINT, 
	CONSTRAINT pk_funds PRIMARY KEY (id)
);
INSERT INTO "funds" VALUES('cs',100000000,100000000,760000,1757952900);
CREATE TABLE labs (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	series BIGINT, 
	scheduled_by TEXT NOT NULL, 
	title TEXT NOT NULL, 
	notebook TEXT NOT NULL, 
	exam BOOLEAN NOT NULL, 
	profile TEXT NOT NULL, 
	sizes JSON NOT NULL, 
	split JSON, 
	rate BIGINT NOT NULL, 
	course_pays BOOLEAN NOT NULL, 
	booked BIGINT NOT NULL, 
	section TEXT NOT NULL, 
	staff JSON NOT NULL, 
	hub_wide BOOLEAN NOT NULL, 
	hub_users JSON NOT NULL, 
	warm_at BIGINT NOT NULL, 
	start_at BIGINT NOT NULL, 
	end_at BIGINT NOT NULL, 
	planned_end_at BIGINT, 
	cancelled_at BIGINT, 
	opens_at BIGINT NOT NULL, 
	closes_at BIGINT NOT NULL, 
	closed_at BIGINT, 
	CONSTRAINT pk_labs PRIMARY KEY (id), 
	CONSTRAINT fk_labs_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "labs" VALUES(1,'dl101',NULL,'instructor','','',0,'small','{}',NULL,120000,0,240000,'','[]',0,'[]',1757505600,1757505600,1757509200,NULL,NULL,1757505600,1757509200,NULL);
CREATE TABLE leases (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	course_id TEXT, 
	team_id BIGINT, 
	seat_id BIGINT, 
	server_id TEXT, 
	options JSON NOT NULL, 
	profile TEXT NOT NULL, 
	profile_name TEXT NOT NULL, 
	pool TEXT, 
	preferred_pool TEXT, 
	cards BIGINT DEFAULT '1' NOT NULL, 
	vram_mib BIGINT NOT NULL, 
	compute_bp BIGINT NOT NULL, 
	cpu_milli BIGINT, 
	ram_mib BIGINT, 
	dedicated BOOLEAN NOT NULL, 
	priority BOOLEAN NOT NULL, 
	burst BOOLEAN NOT NULL, 
	image TEXT, 
	rate BIGINT NOT NULL, 
	priority_extra BIGINT DEFAULT '0' NOT NULL, 
	went_ahead BOOLEAN DEFAULT 0 NOT NULL, 
	on_demand BOOLEAN DEFAULT 0 NOT NULL, 
	attach_rate BIGINT DEFAULT '0' NOT NULL, 
	saved_offset BIGINT DEFAULT '0' NOT NULL, 
	parking_mib BIGINT DEFAULT '0' NOT NULL, 
	first_card_id TEXT, 
	home_id TEXT, 
	turn_began_at BIGINT, 
	card_id TEXT, 
	other_card_ids JSON DEFAULT '[]' NOT NULL, 
	compute_units TEXT, 
	avoided JSON NOT NULL, 
	created_at BIGINT NOT NULL, 
	placed_at BIGINT, 
	ready_at BIGINT, 
	stopped_at BIGINT, 
	ended_at BIGINT, 
	end_reason TEXT, 
	end_detail TEXT, 
	billed_until BIGINT, 
	charged BIGINT NOT NULL, 
	vram_peak_mib BIGINT, 
	refusals BIGINT NOT NULL, 
	sampled_s BIGINT NOT NULL, 
	vram_used_mib_s BIGINT NOT NULL, 
	saved_ms BIGINT, 
	person_id BIGINT NOT NULL, 
	CONSTRAINT pk_leases PRIMARY KEY (id), 
	CONSTRAINT uq_leases_number UNIQUE (number), 
	CONSTRAINT fk_leases_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT fk_leases_server_id FOREIGN KEY(server_id) REFERENCES servers (id), 
	CONSTRAINT fk_leases_card_id FOREIGN KEY(card_id) REFERENCES cards (id), 
	CONSTRAINT fk_leases_person_id FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "leases" VALUES(1,'ea2db95385b9438292e254ba478442e7','ended','dl101',NULL,NULL,'ea2db95385b9438292e254ba478442e7','{"profile": "small", "course": "dl101"}','small','small','t4',NULL,1,2048,1250,NULL,NULL,0,0,0,NULL,120000,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757494800,1757494800,1757494800,1757498400,1757498400,'user','The request came through the hub.',1757498400,0,NULL,0,0,0,NULL,1);
INSERT INTO "leases" VALUES(2,'518ccbeb9c2a4bd2aa21ebd4297376d8','ended','dl101',NULL,NULL,'518ccbeb9c2a4bd2aa21ebd4297376d8','{"profile": "small", "course": "dl101"}','small','small','t4',NULL,1,2048,1250,NULL,NULL,0,0,0,NULL,120000,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757498400,1757498400,1757498400,1757505600,1757505600,'user','The request came through the hub.',1757505600,240000,NULL,0,0,0,NULL,1);
INSERT INTO "leases" VALUES(3,'534c14e3d0594da58db6c7117304eb70','held','dl101',NULL,1,NULL,'{"profile": "small", "course": "dl101"}','small','small','t4',NULL,1,2048,1250,NULL,NULL,0,0,0,NULL,0,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757505600,1757505600,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0,0,NULL,1);
INSERT INTO "leases" VALUES(4,'716a0892290e454483e50c87f82fb845','running','dl101',NULL,2,'716a0892290e454483e50c87f82fb845','{"profile": "small", "course": "dl101"}','small','small','t4',NULL,1,2048,1250,NULL,NULL,0,0,0,NULL,0,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757505600,1757505600,1757505600,NULL,NULL,NULL,NULL,1757505600,0,NULL,0,0,0,NULL,2);
INSERT INTO "leases" VALUES(5,'aa9f1aa07a944c699318b6cb6903e117','held','dl101',NULL,3,NULL,'{"profile": "small", "course": "dl101"}','small','small','t4',NULL,1,2048,1250,NULL,NULL,0,0,0,NULL,0,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757505600,1757505600,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0,0,NULL,3);
INSERT INTO "leases" VALUES(6,'477e80649d584d7e940bb07fbe75f0c9','running','dl101',NULL,NULL,'477e80649d584d7e940bb07fbe75f0c9','{"profile": "half", "course": "dl101"}','half','half','t4',NULL,1,8192,5000,NULL,NULL,0,0,0,NULL,800000,0,0,0,0,0,0,NULL,NULL,NULL,'ed16ddfd5127','[]',NULL,'[]',1757505600,1757505600,1757505600,NULL,NULL,NULL,NULL,1757507400,400000,NULL,0,0,0,NULL,4);
CREATE TABLE members (
	course_id TEXT NOT NULL, 
	person_id BIGINT NOT NULL, 
	role TEXT NOT NULL, 
	sections JSON NOT NULL, 
	source TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	hub_role TEXT, 
	own_role TEXT, 
	hub_sections JSON DEFAULT '[]' NOT NULL, 
	team_id BIGINT, 
	CONSTRAINT pk_members PRIMARY KEY (course_id, person_id), 
	CONSTRAINT fk_members_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT fk_members_person_id FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "members" VALUES('dl101',1,'student','[]','settings',0,NULL,NULL,'[]',NULL);
INSERT INTO "members" VALUES('dl101',2,'student','[]','settings',0,NULL,NULL,'[]',NULL);
INSERT INTO "members" VALUES('dl101',3,'student','[]','settings',0,NULL,NULL,'[]',NULL);
INSERT INTO "members" VALUES('dl101',4,'instructor','[]','settings',0,NULL,NULL,'[]',NULL);
CREATE TABLE past_departments (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	department TEXT NOT NULL, 
	left_at BIGINT NOT NULL, 
	CONSTRAINT pk_past_departments PRIMARY KEY (id), 
	CONSTRAINT fk_past_departments_course_id FOREIGN KEY(course_id) REFERENCES courses (id) ON DELETE CASCADE
);
INSERT INTO "past_departments" VALUES(1,'dl101','',1757507400);
CREATE TABLE past_quotas (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	terms JSON NOT NULL, 
	replaced_at BIGINT NOT NULL, 
	CONSTRAINT pk_past_quotas PRIMARY KEY (id), 
	CONSTRAINT fk_past_quotas_course_id FOREIGN KEY(course_id) REFERENCES courses (id) ON DELETE CASCADE
);
INSERT INTO "past_quotas" VALUES(1,'seminar','{"quota": [{"amount": 1.2, "until": "2025-09-14", "reset": true}, {"amount": 1.2, "until": "2025-09-21", "reset": true}, {"amount": 1.2, "until": "2025-09-28", "reset": true}], "time_zone": "UTC"}',1757507460);
CREATE TABLE people (
	id INTEGER NOT NULL, 
	login TEXT NOT NULL, 
	account TEXT, 
	former_logins JSON, 
	deleted_at BIGINT, 
	erased_at BIGINT, 
	CONSTRAINT pk_people PRIMARY KEY (id), 
	CONSTRAINT uq_people_login UNIQUE (login)
);
INSERT INTO "people" VALUES(1,'student1',NULL,NULL,NULL,NULL);
INSERT INTO "people" VALUES(2,'student2',NULL,NULL,NULL,NULL);
INSERT INTO "people" VALUES(3,'student3',NULL,NULL,NULL,NULL);
INSERT INTO "people" VALUES(4,'instructor',NULL,NULL,NULL,NULL);
CREATE TABLE platform_courses (
	id INTEGER NOT NULL, 
	platform TEXT NOT NULL, 
	deployment TEXT NOT NULL, 
	context TEXT NOT NULL, 
	title TEXT NOT NULL, 
	course_id TEXT, 
	may_ask BOOLEAN NOT NULL, 
	first_launch_at BIGINT NOT NULL, 
	members_url TEXT, 
	client_id TEXT, 
	resource_link TEXT, 
	login_claim TEXT, 
	CONSTRAINT pk_platform_courses PRIMARY KEY (id), 
	CONSTRAINT uq_platform_courses_platform_deployment_context UNIQUE (platform, deployment, context), 
	CONSTRAINT fk_platform_courses_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "platform_courses" VALUES(1,'p','d','c1','Ethics',NULL,1,1757507460,NULL,NULL,NULL,NULL);
CREATE TABLE pool_costs (
	id INTEGER NOT NULL, 
	pool TEXT NOT NULL, 
	since_at BIGINT NOT NULL, 
	cost_hour BIGINT, 
	currency TEXT, 
	CONSTRAINT pk_pool_costs PRIMARY KEY (id)
);
INSERT INTO "pool_costs" VALUES(1,'t4',0,350000,'EUR');
CREATE TABLE seats (
	id INTEGER NOT NULL, 
	lab_id INTEGER NOT NULL, 
	listed BOOLEAN NOT NULL, 
	own_length_s BIGINT, 
	own_start_at BIGINT, 
	ready_at BIGINT, 
	warm_since BIGINT, 
	charged_until BIGINT, 
	asked_at BIGINT, 
	left_at BIGINT, 
	absent BOOLEAN NOT NULL, 
	failure TEXT, 
	attempts BIGINT NOT NULL, 
	retry_at BIGINT NOT NULL, 
	person_id BIGINT NOT NULL, 
	CONSTRAINT pk_seats PRIMARY KEY (id), 
	CONSTRAINT fk_seats_lab_id FOREIGN KEY(lab_id) REFERENCES labs (id), 
	CONSTRAINT fk_seats_person_id FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "seats" VALUES(1,1,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0,1);
INSERT INTO "seats" VALUES(2,1,1,NULL,NULL,1757505600,NULL,1757509200,NULL,NULL,0,NULL,0,0,2);
INSERT INTO "seats" VALUES(3,1,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0,3);
CREATE TABLE servers (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	state TEXT NOT NULL, 
	claimed_by TEXT, 
	processes JSON, 
	idle_s BIGINT, 
	max_runtime_s BIGINT, 
	gpu_idle_s BIGINT, 
	notice_s BIGINT NOT NULL, 
	grace_s BIGINT NOT NULL, 
	ready_at BIGINT, 
	seen_at BIGINT, 
	job_end_asked_at BIGINT, 
	end_cause TEXT, 
	hub_must_stop BOOLEAN NOT NULL, 
	next_options JSON, 
	restart_by BIGINT, 
	person_id BIGINT NOT NULL, 
	CONSTRAINT pk_servers PRIMARY KEY (id), 
	CONSTRAINT fk_servers_person_id FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "servers" VALUES('ea2db95385b9438292e254ba478442e7','','ended',NULL,NULL,NULL,NULL,NULL,300,30,1757494800,1757494800,NULL,'through_hub',0,NULL,NULL,1);
INSERT INTO "servers" VALUES('518ccbeb9c2a4bd2aa21ebd4297376d8','','ended',NULL,NULL,NULL,NULL,NULL,300,30,1757498400,1757498400,NULL,'through_hub',0,NULL,NULL,1);
INSERT INTO "servers" VALUES('716a0892290e454483e50c87f82fb845','','running','b3dace51cedf44a8b96ba841d5e51c75',NULL,NULL,NULL,NULL,300,30,1757505600,1757505600,NULL,NULL,0,NULL,NULL,2);
INSERT INTO "servers" VALUES('477e80649d584d7e940bb07fbe75f0c9','','running',NULL,NULL,NULL,NULL,NULL,300,30,1757505600,1757505600,NULL,NULL,0,NULL,NULL,4);
CREATE TABLE teams (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	allowance BIGINT NOT NULL, 
	disbanded_at BIGINT, 
	CONSTRAINT pk_teams PRIMARY KEY (id), 
	CONSTRAINT fk_teams_course_id FOREIGN KEY(course_id) REFERENCES courses (id) ON DELETE CASCADE
);
INSERT INTO "teams" VALUES(1,'seminar','Rouge',1000000,NULL);
CREATE TABLE tickets (
	lease_id TEXT NOT NULL, 
	queued_at BIGINT NOT NULL, 
	for_restart_of TEXT, 
	absent BOOLEAN DEFAULT 0 NOT NULL, 
	starts_server TEXT, 
	missed BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_tickets PRIMARY KEY (lease_id), 
	CONSTRAINT fk_tickets_lease_id FOREIGN KEY(lease_id) REFERENCES leases (id)
);
INSERT INTO "tickets" VALUES('534c14e3d0594da58db6c7117304eb70',0,NULL,0,NULL,0);
INSERT INTO "tickets" VALUES('716a0892290e454483e50c87f82fb845',0,NULL,0,NULL,0);
INSERT INTO "tickets" VALUES('aa9f1aa07a944c699318b6cb6903e117',0,NULL,0,NULL,0);
CREATE INDEX ix_people_account ON people (account);
CREATE INDEX ix_done_requests_at ON done_requests (at);
CREATE INDEX ix_cards_gone_at ON cards (gone_at);
CREATE INDEX ix_cards_state ON cards (state);
CREATE INDEX ix_alerts_cleared_at ON alerts (cleared_at);
CREATE INDEX ix_alerts_to_announce ON alerts (to_announce) WHERE to_announce IS NOT NULL;
CREATE INDEX ix_funds_runs_out_at ON funds (runs_out_at);
CREATE INDEX ix_changes_course_id_id ON changes (course_id, id);
CREATE INDEX ix_changes_by_id ON changes (by_id) WHERE by_id IS NOT NULL;
CREATE INDEX ix_changes_person_id ON changes (person_id) WHERE person_id IS NOT NULL;
CREATE INDEX ix_courses_due_at ON courses (due_at);
CREATE INDEX ix_courses_fund_id ON courses (fund_id);
CREATE INDEX ix_deliveries_alert_id ON deliveries (alert_id);
CREATE INDEX ix_deliveries_due_at ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ix_deliveries_receiver_tried_at ON deliveries (receiver, tried_at);
CREATE INDEX ix_servers_state ON servers (state);
CREATE INDEX ix_servers_claimed_by ON servers (claimed_by) WHERE claimed_by IS NOT NULL;
CREATE INDEX ix_servers_restart_by ON servers (restart_by) WHERE restart_by IS NOT NULL;
CREATE INDEX ix_servers_person_id_state ON servers (person_id, state);
CREATE INDEX ix_members_person_id ON members (person_id);
CREATE INDEX ix_entries_lease_id ON entries (lease_id);
CREATE INDEX ix_entries_seat_id ON entries (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_entries_team_id ON entries (team_id) WHERE team_id IS NOT NULL;
CREATE INDEX ix_entries_counts_at ON entries (counts_at);
CREATE INDEX ix_entries_course_id_person_id_counts_at ON entries (course_id, person_id, counts_at);
CREATE INDEX ix_entries_grant_id ON entries (grant_id) WHERE grant_id IS NOT NULL;
CREATE INDEX ix_entries_course_id_expires_at ON entries (course_id, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX ix_entries_corrects_id ON entries (corrects_id) WHERE corrects_id IS NOT NULL;
CREATE INDEX ix_entries_by ON entries ("by") WHERE by IS NOT NULL;
CREATE INDEX ix_labs_closed_at_opens_at ON labs (closed_at, opens_at);
CREATE INDEX ix_labs_course_id ON labs (course_id);
CREATE INDEX ix_platform_courses_course_id ON platform_courses (course_id);
CREATE INDEX ix_past_quotas_course_id ON past_quotas (course_id);
CREATE INDEX ix_leases_person_id_state ON leases (person_id, state);
CREATE INDEX ix_leases_saved_ms ON leases (saved_ms);
CREATE INDEX ix_leases_state_card_id ON leases (state, card_id);
CREATE INDEX ix_leases_seat_id ON leases (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_leases_home_id ON leases (home_id) WHERE home_id IS NOT NULL;
CREATE INDEX ix_leases_stopped_at ON leases (stopped_at);
CREATE INDEX ix_leases_state_course_id ON leases (state, course_id);
CREATE INDEX ix_leases_course_id_ready_at ON leases (course_id, ready_at);
CREATE INDEX ix_leases_team_id ON leases (team_id) WHERE team_id IS NOT NULL;
CREATE INDEX ix_leases_person_id_number ON leases (person_id, number);
CREATE INDEX ix_leases_server_id ON leases (server_id) WHERE server_id IS NOT NULL;
CREATE INDEX ix_teams_course_id ON teams (course_id);
CREATE INDEX ix_seats_person_id ON seats (person_id);
CREATE UNIQUE INDEX ix_seats_lab_id_person_id ON seats (lab_id, person_id);
CREATE INDEX ix_deadlines_server_id ON deadlines (server_id) WHERE server_id IS NOT NULL;
CREATE INDEX ix_deadlines_at ON deadlines (at);
CREATE INDEX ix_deadlines_lease_id ON deadlines (lease_id) WHERE lease_id IS NOT NULL;
COMMIT;
