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
	CONSTRAINT pk_alerts PRIMARY KEY (id)
);
INSERT INTO "alerts" VALUES(1,'outside','10eb35d6e8f6','10eb35d6e8f6',NULL,'64 MiB of the card 10eb35d6e8f6 is held outside any slice, by an unknown process. That much less of it can be leased.','[]',1757507400,NULL);
CREATE TABLE cards (
	id TEXT NOT NULL, 
	pool TEXT NOT NULL, 
	state TEXT NOT NULL, 
	uuid TEXT, 
	model TEXT, 
	vram_mib BIGINT, 
	simulated BOOLEAN NOT NULL, 
	context_mib BIGINT, 
	outside_mib BIGINT NOT NULL, 
	agent_address TEXT, 
	details JSON NOT NULL, 
	waiting_for TEXT, 
	error TEXT, 
	noisy BOOLEAN NOT NULL, 
	cordoned BOOLEAN NOT NULL, 
	never_came BOOLEAN NOT NULL, 
	requested_at BIGINT NOT NULL, 
	empty_since BIGINT, 
	gone_at BIGINT, 
	CONSTRAINT pk_cards PRIMARY KEY (id)
);
INSERT INTO "cards" VALUES('10eb35d6e8f6','t4','ready','GPU-0','Tesla T4',16896,0,NULL,64,'agent','{}',NULL,NULL,0,0,0,1757494800,NULL,NULL);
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
	CONSTRAINT pk_courses PRIMARY KEY (id), 
	CONSTRAINT fk_courses_fund_id FOREIGN KEY(fund_id) REFERENCES funds (id)
);
INSERT INTO "courses" VALUES('dl101','{"budget": 50.0, "fund": "cs", "name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 1.2, "reset": true, "until": "2025-09-14"}, {"amount": 1.2, "reset": true, "until": "2025-09-21"}, {"amount": 1.2, "reset": true, "until": "2025-09-28"}]}','{"name": "R\u00e9seaux \u6df1\u5c64", "quota": [{"amount": 1.2, "until": "2025-09-14", "reset": true}, {"amount": 1.2, "until": "2025-09-21", "reset": true}, {"amount": 1.2, "until": "2025-09-28", "reset": true}], "budget": 50.0, "fund": "cs", "instructors": ["instructor"], "students": ["student1", "student2", "student3"]}','cs',0,360000,240000,1757727900,1757727900);
CREATE TABLE entries (
	id INTEGER NOT NULL, 
	course_id TEXT NOT NULL, 
	user TEXT, 
	kind TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	payer TEXT, 
	grant_id BIGINT, 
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
	CONSTRAINT uq_entries_key UNIQUE ("key")
);
INSERT INTO "entries" VALUES(1,'dl101','student1','charge',120000,'user',NULL,'2bd05867b5fa49faa35f56708ab8fa62',NULL,NULL,1757494800,1757498400,1757498399,1757498400,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(2,'dl101','student1','charge',240000,'user',NULL,'d57ce7a6aa1f402a9c0d8e67db9f067b',NULL,NULL,1757498400,1757505600,1757505599,1757505600,NULL,NULL,NULL,NULL);
INSERT INTO "entries" VALUES(3,'dl101','student1','refund',-120000,'user',NULL,'2bd05867b5fa49faa35f56708ab8fa62',NULL,1,1757494800,1757498400,1757498399,1757505600,NULL,'instructor','An outage',NULL);
INSERT INTO "entries" VALUES(4,'dl101','student1','grant',500000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757505600,1757505600,NULL,'instructor','A project',NULL);
INSERT INTO "entries" VALUES(5,'dl101','student2','seat',120000,'user',NULL,NULL,2,NULL,1757505600,1757509200,1757505600,1757507400,NULL,NULL,'Réseaux 深層 lab',NULL);
CREATE TABLE fracspawner_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT fracspawner_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "fracspawner_version" VALUES('0001');
CREATE TABLE funds (
	id TEXT NOT NULL, 
	amount BIGINT NOT NULL, 
	seed BIGINT, 
	spent BIGINT NOT NULL, 
	CONSTRAINT pk_funds PRIMARY KEY (id)
);
INSERT INTO "funds" VALUES('cs',100000000,100000000,360000);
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
	cancelled_at BIGINT, 
	opens_at BIGINT NOT NULL, 
	closes_at BIGINT NOT NULL, 
	closed_at BIGINT, 
	CONSTRAINT pk_labs PRIMARY KEY (id), 
	CONSTRAINT fk_labs_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "labs" VALUES(1,'dl101',NULL,'instructor','','',0,'small','{}',120000,0,240000,'','[]',0,'[]',1757505600,1757505600,1757509200,NULL,1757505600,1757509200,NULL);
CREATE TABLE leases (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	user TEXT NOT NULL, 
	server_name TEXT NOT NULL, 
	course_id TEXT, 
	options JSON NOT NULL, 
	claimed_by TEXT, 
	seat_id BIGINT, 
	profile TEXT NOT NULL, 
	profile_name TEXT NOT NULL, 
	pool TEXT, 
	vram_mib BIGINT NOT NULL, 
	compute_bp BIGINT NOT NULL, 
	cpu_milli BIGINT, 
	ram_mib BIGINT, 
	dedicated BOOLEAN NOT NULL, 
	priority BOOLEAN NOT NULL, 
	burst BOOLEAN NOT NULL, 
	image TEXT, 
	rate BIGINT NOT NULL, 
	idle_s BIGINT, 
	max_runtime_s BIGINT, 
	gpu_idle_s BIGINT, 
	notice_s BIGINT NOT NULL, 
	grace_s BIGINT NOT NULL, 
	card_id TEXT, 
	avoided JSON NOT NULL, 
	processes JSON, 
	created_at BIGINT NOT NULL, 
	queued_at BIGINT, 
	expires_at BIGINT, 
	ready_at BIGINT, 
	seen_at BIGINT, 
	stopped_at BIGINT, 
	ended_at BIGINT, 
	end_reason TEXT, 
	end_detail TEXT, 
	stop_at BIGINT, 
	stop_reason TEXT, 
	stop_detail TEXT, 
	lab_stop_at BIGINT, 
	lab_stop_reason TEXT, 
	lab_stop_detail TEXT, 
	job_end_asked_at BIGINT, 
	hub_must_stop BOOLEAN NOT NULL, 
	next_options JSON, 
	restart_by BIGINT, 
	billed_until BIGINT, 
	charged BIGINT NOT NULL, 
	quota_until BIGINT, 
	quota_reason TEXT, 
	vram_peak_mib BIGINT, 
	refusals BIGINT NOT NULL, 
	sampled_s BIGINT NOT NULL, 
	vram_used_mib_s BIGINT NOT NULL, 
	saved_ms BIGINT, 
	CONSTRAINT pk_leases PRIMARY KEY (id), 
	CONSTRAINT fk_leases_card_id FOREIGN KEY(card_id) REFERENCES cards (id), 
	CONSTRAINT fk_leases_course_id FOREIGN KEY(course_id) REFERENCES courses (id), 
	CONSTRAINT uq_leases_number UNIQUE (number)
);
INSERT INTO "leases" VALUES(1,'2bd05867b5fa49faa35f56708ab8fa62','ended','student1','','dl101','{"profile": "small", "course": "dl101"}',NULL,NULL,'small','small','t4',2048,1250,NULL,NULL,0,0,0,NULL,120000,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757494800,NULL,NULL,1757494800,1757494800,1757498400,1757498400,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757498400,0,1757530800,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(2,'d57ce7a6aa1f402a9c0d8e67db9f067b','ended','student1','','dl101','{"profile": "small", "course": "dl101"}',NULL,NULL,'small','small','t4',2048,1250,NULL,NULL,0,0,0,NULL,120000,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757498400,NULL,NULL,1757498400,1757498400,1757505600,1757505600,'user',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757505600,240000,1757530800,'credits',NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(3,'0973695a60d44e3bb4060abec1760b5c','held','student1','','dl101','{"profile": "small", "course": "dl101"}',NULL,1,'small','small','t4',2048,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757505600,0,1757509200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(4,'c084780efbff4296a902b3a534e8273a','running','student2','','dl101','{"profile": "small", "course": "dl101"}','912c0565f72948358290c5e1e19fc10c',2,'small','small','t4',2048,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757505600,0,NULL,1757505600,1757505600,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1757509200,'lab_end',NULL,NULL,0,NULL,NULL,1757505600,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(5,'d309d90f59214a67a61f12aea9da478f','held','student3','','dl101','{"profile": "small", "course": "dl101"}',NULL,3,'small','small','t4',2048,1250,NULL,NULL,0,0,0,NULL,0,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757505600,0,1757509200,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,0,NULL,NULL,NULL,0,0,0,NULL);
INSERT INTO "leases" VALUES(6,'af8de7aedc5641cbb3130e6e8541c480','running','instructor','','dl101','{"profile": "half", "course": "dl101"}',NULL,NULL,'half','half','t4',8192,5000,NULL,NULL,0,0,0,NULL,800000,NULL,NULL,NULL,300,30,'10eb35d6e8f6','[]',NULL,1757505600,NULL,NULL,1757505600,1757505600,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,1757505600,0,NULL,NULL,NULL,0,0,0,NULL);
CREATE TABLE members (
	course_id TEXT NOT NULL, 
	user TEXT NOT NULL, 
	role TEXT NOT NULL, 
	sections JSON NOT NULL, 
	source TEXT NOT NULL, 
	dropped BOOLEAN NOT NULL, 
	CONSTRAINT pk_members PRIMARY KEY (course_id, user), 
	CONSTRAINT fk_members_course_id FOREIGN KEY(course_id) REFERENCES courses (id)
);
INSERT INTO "members" VALUES('dl101','student1','student','[]','settings',0);
INSERT INTO "members" VALUES('dl101','student2','student','[]','settings',0);
INSERT INTO "members" VALUES('dl101','student3','student','[]','settings',0);
INSERT INTO "members" VALUES('dl101','instructor','instructor','[]','settings',0);
CREATE TABLE seats (
	id INTEGER NOT NULL, 
	lab_id INTEGER NOT NULL, 
	user TEXT NOT NULL, 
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
	CONSTRAINT pk_seats PRIMARY KEY (id), 
	CONSTRAINT fk_seats_lab_id FOREIGN KEY(lab_id) REFERENCES labs (id)
);
INSERT INTO "seats" VALUES(1,1,'student1',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(2,1,'student2',1,NULL,NULL,1757505600,NULL,1757509200,NULL,NULL,0,NULL,0,0);
INSERT INTO "seats" VALUES(3,1,'student3',1,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,0,0);
CREATE INDEX ix_alerts_cleared_at ON alerts (cleared_at);
CREATE INDEX ix_cards_gone_at ON cards (gone_at);
CREATE INDEX ix_cards_state ON cards (state);
CREATE INDEX ix_courses_due_at ON courses (due_at);
CREATE INDEX ix_entries_counts_at ON entries (counts_at);
CREATE INDEX ix_entries_course_id_expires_at ON entries (course_id, expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX ix_entries_course_id_user_counts_at ON entries (course_id, user, counts_at);
CREATE INDEX ix_entries_grant_id ON entries (grant_id) WHERE grant_id IS NOT NULL;
CREATE INDEX ix_entries_lease_id ON entries (lease_id);
CREATE INDEX ix_entries_seat_id ON entries (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_labs_closed_at_opens_at ON labs (closed_at, opens_at);
CREATE INDEX ix_labs_course_id ON labs (course_id);
CREATE INDEX ix_leases_claimed_by ON leases (claimed_by) WHERE claimed_by IS NOT NULL;
CREATE INDEX ix_leases_course_id_ready_at ON leases (course_id, ready_at);
CREATE INDEX ix_leases_lab_stop_at ON leases (lab_stop_at) WHERE lab_stop_at IS NOT NULL;
CREATE INDEX ix_leases_restart_by ON leases (restart_by) WHERE restart_by IS NOT NULL;
CREATE INDEX ix_leases_saved_ms ON leases (saved_ms);
CREATE INDEX ix_leases_seat_id ON leases (seat_id) WHERE seat_id IS NOT NULL;
CREATE INDEX ix_leases_state_card_id ON leases (state, card_id);
CREATE INDEX ix_leases_state_course_id ON leases (state, course_id);
CREATE INDEX ix_leases_stopped_at ON leases (stopped_at);
CREATE INDEX ix_leases_user_number ON leases (user, number);
CREATE INDEX ix_leases_user_state ON leases (user, state);
CREATE INDEX ix_members_user ON members (user);
CREATE UNIQUE INDEX ix_seats_lab_id_user ON seats (lab_id, user);
CREATE INDEX ix_seats_user ON seats (user);
COMMIT;
